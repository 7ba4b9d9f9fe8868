"""The places where a replay can happen, and how the lab's fixed paths lead to them."""

import os
import re
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from batchlab.core.script_run import Job
from batchlab.core.task import Sandbox
from batchlab.sandbox import bubblewrap
from batchlab.sandbox.bubblewrap import INSIDE
from batchlab_reference.formats.text import MIB

_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    # Otherwise glibc reserves 64 MB for each thread, and a dozen use up the address space.
    "MALLOC_ARENA_MAX": "1",
    "MPLBACKEND": "Agg",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONSAFEPATH": "1",
    "PYTHONUTF8": "1",
    "PYTHON_COLORS": "0",
    "USER": "student",
}
_INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT")


class Site(NamedTuple):
    """Where a replay happens, in paths as the scripts see them."""

    work: str
    input: str
    scratch: str
    temporary: str
    driver: str
    environment: dict[str, str]
    user: int | None = None
    writable_mb: Mapping[str, int] = {}
    """Under bubblewrap, the only folders that can be written."""
    private: tuple[Path, ...] = ()

    @property
    def isolated(self) -> bool:
        return bool(self.writable_mb)

    def variables(self) -> dict[str, str]:
        """Built from nothing, so that no secret of the grader's reaches a script."""
        system = os.defpath if self.isolated else os.environ.get("PATH", os.defpath)
        search = [f"{self.scratch}/bin", os.path.dirname(sys.executable), system]
        return {
            **_ENVIRONMENT,
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **({"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}),
            **dict.fromkeys(("TMPDIR", "TEMP", "MPLCONFIGDIR"), self.temporary),
            **dict.fromkeys(("HOME", "USERPROFILE"), str(PurePosixPath(self.work).parent)),
            "PATH": os.pathsep.join(search),
            "PYTHONPATH": self.driver,
            **self.environment,
        }


@contextmanager
def site_for(job: Job, sandbox: Sandbox, private: Sequence[Path]) -> Iterator[Site]:
    if sandbox is Sandbox.BUBBLEWRAP:
        yield _isolated(job, private)
        return
    with tempfile.TemporaryDirectory(prefix="batchlab-", ignore_cleanup_errors=True) as temporary:
        root = Path(temporary).resolve()
        place = _redirected(job, root)
        yield _as_other_user(place, root) if sandbox is Sandbox.OTHER_USER else place


def _isolated(job: Job, private: Sequence[Path]) -> Site:
    scratch, limits = "/run/batchlab", job.limits
    # Every file takes at least a page.
    copy_mb = sum(len(data) + 4096 for data in job.files.values()) // MIB + 1
    writable = {
        "/tmp": limits.disk_mb,
        "/dev/shm": limits.disk_mb,
        scratch: 4 * limits.output_mb + 16,
        job.work_dir: limits.disk_mb + copy_mb,
        str(PurePosixPath(job.input_path).parent): len(job.input) // MIB + 1,
    }
    return Site(
        work=job.work_dir,
        input=job.input_path,
        scratch=scratch,
        temporary="/tmp",
        driver=bubblewrap.DRIVER,
        environment={},
        user=bubblewrap.unprivileged_user(),
        writable_mb=writable,
        private=tuple(private),
    )


def _redirected(job: Job, root: Path) -> Site:
    work, inputs, scratch, temporary = (
        root / name for name in (PurePosixPath(job.work_dir).name, "input", "scratch", "tmp")
    )
    for folder in (work, inputs, scratch, temporary):
        folder.mkdir()
    named = PurePosixPath(job.input_path)
    paths = {job.work_dir: work.as_posix(), str(named.parent): inputs.as_posix()}
    if job.origin and job.origin not in Path(sys.base_prefix).parents:
        paths[job.origin.as_posix()] = work.as_posix()
    return Site(
        work=work.as_posix(),
        input=(inputs / named.name).as_posix(),
        scratch=scratch.as_posix(),
        temporary=str(temporary),
        driver=str(INSIDE),
        environment=redirection(paths, root, INSIDE),
    )


def _as_other_user(place: Site, root: Path) -> Site:
    """batchlab's own folder is closed to that user, so the driver is copied out of it."""
    user, driver = _unused_user(), str(shutil.copytree(INSIDE, root / "driver"))
    for path in (root, *root.rglob("*")):
        os.chown(path, user, user)
    environment = place.environment | {"PYTHONPATH": driver}
    return place._replace(driver=driver, environment=environment, user=user)


def _unused_user() -> int:
    """One with no account and no process. Containers often map only the first 65,536 ids."""
    import pwd

    taken = {account.pw_uid for account in pwd.getpwall()}
    for entry in os.scandir("/proc"):
        with suppress(OSError):
            taken.add(entry.stat().st_uid)
    free = [user for user in range(50_000, 60_000) if user not in taken]
    return free[os.getpid() % len(free)]


def redirection(paths: Mapping[str, str], *untouched: Path) -> dict[str, str]:
    """The environment in which Python maps each path to its value."""
    # A submission may hold the interpreter, or the temporary folder that its copy is in.
    kept = {place.as_posix(): place.as_posix() for place in (Path(sys.prefix), *untouched)}
    lines = [line for pair in {**kept, **paths}.items() for line in pair]
    return {"PYTHONPATH": str(INSIDE), "BATCHLAB_PATHS": "\n".join(lines)}


def rewrite(data: bytes, paths: Mapping[str, str]) -> bytes:
    """Replace whole paths, and the start of longer ones, in a file's text."""
    encoded = {os.fsencode(named): os.fsencode(real) for named, real in paths.items()}
    if not any(named in data for named in encoded):
        return data
    choices = b"|".join(map(re.escape, sorted(encoded, key=len, reverse=True)))
    # A dash before a path is part of a name, except in the shell's `${NAME:-/default}`.
    pattern = rb"(?:(?<![\w./~-])|(?<=:-))(?:" + choices + rb")(?![\w.-])"
    return re.sub(pattern, lambda found: encoded[found[0]], data)


def shell_for(script: bytes) -> str | None:
    """The shell that a script names, or bash, which people assume when they name none."""
    plain = re.match(rb"#!.*\bsh\b", script)
    choices = ("sh", "bash") if plain else ("bash", "sh")
    found = (shutil.which(name, path=os.defpath) or shutil.which(name) for name in choices)
    return next(filter(None, found), None)
