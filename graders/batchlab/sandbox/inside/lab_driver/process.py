"""Start one script, hold it to its limits of time and output, and leave nothing running."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys

from .clock import POLL_SECONDS
from .forked import Forked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_KEPT_BYTES = 64 * 1024


class Spawned:
    def __init__(
        self, command: list[str], stdout: int | None, stderr: int, own_session: bool = True
    ) -> None:
        import subprocess

        self._process = subprocess.Popen(
            command, stdout=stdout, stderr=stderr, start_new_session=own_session
        )
        self._expired = subprocess.TimeoutExpired
        self.pid = self._process.pid

    def wait(self, seconds: float) -> int | None:
        try:
            return self._process.wait(seconds)
        except self._expired:
            return None


class Capture:
    """A file that takes a stream, so that a flood costs no memory."""

    def __init__(self, path: str) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self.fd = os.open(path, flags, 0o600)

    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def take(self) -> bytes:
        """Empty the file and return its start and its end, where results are printed."""
        size = self.size()
        if size <= 2 * _KEPT_BYTES:
            data = self._read(0, size)
        else:
            start = self._read(0, _KEPT_BYTES).rpartition(b"\n")[0]
            data = start + b"\n" + self._read(size - _KEPT_BYTES, _KEPT_BYTES).partition(b"\n")[2]
        os.ftruncate(self.fd, 0)
        return data

    def _read(self, offset: int, size: int) -> bytes:
        os.lseek(self.fd, offset, os.SEEK_SET)
        return os.read(self.fd, size)


def supervise(process: Forked | Spawned, overrun: Callable[[], str]) -> tuple[int, str]:
    """Wait for the end. Returns the exit code, and the limit that was passed, if one was."""
    while (code := process.wait(POLL_SECONDS)) is None:
        if limit := overrun():
            # On SIGABRT, Python's fault handler prints the line that the script had reached.
            for stop in (signal.SIGABRT, getattr(signal, "SIGKILL", signal.SIGTERM)):
                os.kill(process.pid, stop)
                if process.wait(0.5) is not None:
                    break
            return 1, limit
    return code, ""


def is_abandoned() -> bool:
    """Whether the grader has stopped reading. A change of user cancels `--die-with-parent`."""
    if sys.platform == "win32":
        return False
    replies = select.poll()
    replies.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in replies.poll(0))


def end_leftovers(group: int, own_processes: bool) -> None:
    if sys.platform == "win32":
        return
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    # In a private process table, or as a user made for this replay, "all" means the script's own.
    if own_processes and os.getuid() != 0:
        with contextlib.suppress(OSError):
            while True:
                os.kill(-1, signal.SIGKILL)
                os.wait()
