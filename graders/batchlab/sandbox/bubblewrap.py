"""Whether bubblewrap is used, and its command line: no network, and little to see."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import batchlab_reference
from batchlab.core.storage import CHECKS, FIXTURES
from batchlab.core.task import Sandbox
from batchlab_reference.errors import InputError

INSIDE = Path(__file__).resolve().parent / "inside"
"""The driver's code, which a sandbox sees at `DRIVER`."""
DRIVER = "/run/batchlab-driver"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_SETTINGS = ("/etc/ld.so.cache", "/etc/alternatives", "/etc/fonts", "/etc/localtime")
_OURS = (INSIDE.parents[1], Path(batchlab_reference.__file__).parent, CHECKS, FIXTURES)


def choose_sandbox(
    wanted: str | None = None,
    fallback: Sandbox | None = Sandbox.REDIRECT,
    remote: Mapping[str, str | None] | None = None,
    *,
    local: bool = True,
) -> Sandbox:
    """Bubblewrap if every machine has it, so that all students are treated alike.

    `remote` gives what stands in its way on each other machine. With no `fallback`, it is required.
    """
    wanted = wanted or os.environ.get("BATCHLAB_SANDBOX") or "auto"
    if wanted not in ("auto", Sandbox.BUBBLEWRAP, Sandbox.REDIRECT):
        raise InputError(f"sandbox {wanted!r}", "choose auto, bubblewrap or redirect.")
    obstacles = dict(remote or {})
    if wanted == Sandbox.REDIRECT:
        obstacles["--sandbox"] = "redirected paths are no sandbox"
    elif local:
        obstacles["This machine"] = obstacle()
    for place, cause in obstacles.items():
        if not cause:
            continue
        if wanted == Sandbox.BUBBLEWRAP:
            raise InputError(place, f"{cause}, and --sandbox asks for it.")
        if not fallback:
            raise InputError(
                place,
                f"{cause}, so students' code would run with all your rights. Set up "
                "bubblewrap, or pass --allow-unisolated if you trust every upload.",
            )
        return fallback
    return Sandbox.BUBBLEWRAP


def command(
    writable_mb: Mapping[str, int], private: Sequence[Path] = (), *, nests: bool = False
) -> list[str]:
    """Everything up to the program to run. Only the given folders can be written."""
    arguments = [shutil.which("bwrap") or "bwrap", "--die-with-parent", "--new-session"]
    # As process 1, the driver cannot be signalled from inside, and counts its children's time.
    arguments += ["--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    arguments += [f"--unshare-{space}" for space in ("net", "pid", "ipc", "uts", "cgroup-try")]
    if os.geteuid() == 0:
        arguments += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        # For the fork server's namespaces. Other users get these from a user namespace.
        arguments += ["--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_NET_ADMIN"] * nests
    else:
        arguments += ["--unshare-user"]
    for folder, size in writable_mb.items():
        arguments += _parents(folder)
        arguments += ["--perms", "1777", "--size", str(size << 20), "--tmpfs", folder]
    # Otherwise the last two would take writes with no limit of size.
    return [*arguments, *_read_only(tuple(private)), "--remount-ro", "/dev", "--remount-ro", "/"]


@cache
def _read_only(private: tuple[Path, ...]) -> tuple[str, ...]:
    arguments, visible = [], _visible()
    for folder in filter(os.path.exists, (*visible, *_SETTINGS)):
        # A link is cheaper than a mount, and /bin and /lib mostly lead into /usr.
        if folder in _SYSTEM and os.path.realpath(folder) == f"/usr{folder}":
            arguments += ["--symlink", f"/usr{folder}", folder]
        else:
            arguments += [*_parents(folder), "--ro-bind", folder, folder]
    for folder in seen_through(visible, (*_OURS, *private)):
        arguments += ["--tmpfs", folder, "--remount-ro", folder]
    return (*arguments, *_parents(DRIVER), "--ro-bind", str(INSIDE), DRIVER)


def shown_under(folders: Iterable[str]) -> list[str]:
    """The parts of this machine that a sandbox shows inside these folders."""
    inside = tuple(f"{folder}/" for folder in folders)
    return [path for path in _visible() if path.startswith(inside) and os.path.exists(path)]


def unprivileged_user() -> int | None:
    """Who root becomes inside. Sandboxes that ran as one user would share a process limit."""
    return 200_000 + os.getpid() if os.geteuid() == 0 else None


@cache
def obstacle() -> str | None:
    """Why no sandbox can run here. Only a launch tells, as user namespaces may be switched off."""
    if sys.platform != "linux" or not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    user = unprivileged_user()
    drop = f"import os; os.setgroups([]); os.setgid({user}); os.setuid({user}); " if user else ""
    trial = [
        sys.executable,
        "-IS",
        "-c",
        f"{drop}import keyword; open('{DRIVER}/sitecustomize.py')",
    ]
    try:
        launch = subprocess.run(
            [*command({"/tmp": 1}), *trial], capture_output=True, timeout=30, cwd="/", check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not launch ({error})"
    if launch.returncode:
        said = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"bubblewrap does not launch ({said})"
    return None


def _visible() -> list[str]:
    """The system, and this interpreter with its packages."""
    wanted = {*_SYSTEM, sys.prefix, sys.base_prefix}
    if site.ENABLE_USER_SITE:
        wanted.add(site.getusersitepackages())
    # A virtual environment's python is a chain of links, which may pass through other folders.
    link = sys.executable
    while os.path.islink(link):
        link = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
        wanted.add(link)
    wanted.discard("/")
    return sorted(path for path in wanted if wanted.isdisjoint(map(str, Path(path).parents)))


def seen_through(visible: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """Where the given folders would show inside, outermost only."""
    shown = set()
    for mount in visible:
        real = Path(os.path.realpath(mount))
        for folder in (Path(os.path.realpath(folder)) for folder in folders):
            if real in folder.parents and folder.is_dir():
                shown.add(Path(mount, folder.relative_to(real)))
    return sorted(str(path) for path in shown if shown.isdisjoint(path.parents))


@cache
def _parents(path: str) -> list[str]:
    """Left to itself, bubblewrap makes missing parents that only their owner can enter."""
    return [part for parent in reversed(Path(path).parents[:-1]) for part in ("--dir", str(parent))]
