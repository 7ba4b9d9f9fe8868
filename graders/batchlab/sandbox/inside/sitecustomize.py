"""Loaded by every Python that runs a student's code. It maps the lab's paths to real ones.

BATCHLAB_PATHS holds lines in pairs: a path, then where it really is. This isolates nothing.
"""

from __future__ import annotations

import builtins
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_lines = os.environ.get("BATCHLAB_PATHS", "").splitlines()
_LONGEST_FIRST = sorted(zip(_lines[::2], _lines[1::2], strict=True), key=lambda pair: -len(pair[0]))
_PATH_KEYWORDS = ("path", "file", "name", "src", "dst", "cwd")
_ONE_PATH = (
    "access chdir chmod listdir lstat makedirs mkdir open readlink remove rmdir scandir stat "
    "truncate unlink utime"
)


def _mapped(path: Any) -> Any:
    if not isinstance(path, str | bytes | os.PathLike):
        return path
    text = os.path.normpath(os.fsdecode(path)).replace(os.sep, "/")
    for named, real in _LONGEST_FIRST:
        if text == named or text.startswith(named + "/"):
            if named == real:
                break
            moved = real + text[len(named) :]
            return os.fsencode(moved) if isinstance(path, bytes) else moved
    return path


class _Redirected:
    """An object rather than a function, so that it stays unbound as a class attribute."""

    def __init__(self, function: Callable[..., Any], paths: int) -> None:
        self.function, self.paths = function, paths

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        keywords.update({key: _mapped(keywords[key]) for key in _PATH_KEYWORDS if key in keywords})
        return self.function(*map(_mapped, args[: self.paths]), *args[self.paths :], **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)


def _in_command(command: Any) -> Any:
    """A program's arguments, or a shell's command line."""
    if isinstance(command, list | tuple):
        return [_mapped(argument) for argument in command]
    if not isinstance(command, str):
        return command
    import re

    return re.sub(r"(?<![\w./-])/[^\s'\";|&<>)]+", lambda path: _mapped(path[0]), command)


def _install() -> None:
    import subprocess
    from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader

    def find_modules(folder: str) -> FileFinder:
        if _mapped(folder) == folder:
            raise ImportError
        return FileFinder(_mapped(folder), (SourceFileLoader, SOURCE_SUFFIXES))

    redirected_open = _Redirected(io.open, 1)
    for module in (io, builtins):
        vars(module)["open"] = redirected_open
    vars(io)["open_code"] = _Redirected(io.open_code, 1)
    for names, paths in ((_ONE_PATH, 1), ("link rename replace symlink", 2)):
        for name in names.split():
            setattr(os, name, _Redirected(getattr(os, name), paths))
    sys.path_hooks.insert(0, find_modules)

    system, start = os.system, subprocess.Popen.__init__

    def start_redirected(self: Any, args: Any, *rest: Any, **keywords: Any) -> None:
        if "cwd" in keywords:
            keywords["cwd"] = _mapped(keywords["cwd"])
        start(self, _in_command(args), *rest, **keywords)

    vars(os)["system"] = lambda command: system(_in_command(command))
    subprocess.Popen.__init__ = start_redirected  # type: ignore[method-assign]


def yield_to_neighbours() -> None:
    """A student's signal.py must win over a module that only we had imported."""
    own = {name.removesuffix(".py") for name in os.listdir() if name.endswith(".py")}
    for shadowed in filter(sys.modules.__contains__, own - {"__main__"}):
        for name in [name for name in sys.modules if name.partition(".")[0] == shadowed]:
            del sys.modules[name]


if _LONGEST_FIRST:
    _install()
    yield_to_neighbours()

# The sandbox hides these packages. Hiding them here too keeps both ways of replaying alike.
vars(sys)["modules"].update(batchlab=None, batchlab_reference=None)
