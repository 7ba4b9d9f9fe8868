"""Run a Python script in a fork of the driver, at a quarter of the cost of a new interpreter."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import io
import os
import select
import signal
import sys
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def available() -> bool:
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


class Forked:
    def __init__(self, script: str, stdout: int, stderr: int) -> None:
        # The first call of `compile` builds Python's syntax classes. Here, every fork shares them.
        compile("", script, "exec")
        gc.freeze()
        self.pid = os.fork()
        if not self.pid:
            _become(script, stdout, stderr)
        self._handle = os.pidfd_open(self.pid)

    def wait(self, seconds: float) -> int | None:
        if not select.select([self._handle], [], [], seconds)[0]:
            return None
        os.close(self._handle)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def _become(script: str, stdout: int, stderr: int) -> NoReturn:
    code = 1
    try:
        os.setsid()
        # With the driver's handler, a Pool's workers may miss the signal that ends them.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        gc.enable()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.closerange(3, 256)
        code = _run_as_main(script)
        _finish()
    finally:
        os._exit(code)


def _run_as_main(script: str) -> int:
    path = os.path.abspath(script)
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", path)
    main.__file__, main.__loader__ = path, loader
    vars(main).update(__builtins__=builtins, __cached__=None)
    sys.argv, sys.orig_argv = [script], [sys.executable, script]
    sys.path.insert(0, os.path.dirname(path))
    sys.modules["sitecustomize"].yield_to_neighbours()
    try:
        with open(path, "rb") as source:
            program = compile(source.read(), path, "exec", dont_inherit=True)
        exec(program, vars(main))
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        theirs = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(theirs), theirs)
        return 1
    return 0


def _finish() -> None:
    """What an interpreter does on its way out, as far as a script's output can tell."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    unclosed = [thing for thing in gc.get_objects() if type(thing) in buffered]
    for stream in (*unclosed, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
