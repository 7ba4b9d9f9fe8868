"""Forks a driver for each replay, which saves starting bubblewrap and Python every time.

The server waits in a bubblewrap sandbox, and never reads a job or a result. Each driver gets what
a sandbox of its own would give it: new namespaces, empty folders, and no capabilities.
"""

import ctypes
import fcntl
import marshal
import os
import socket
import sys
from collections.abc import Callable

from . import replay

_NEW_USER = 0x10000000
_NEW_MOUNTS_HOST_IPC_PROCESSES_NETWORK = 0x20000 | 0x4000000 | 0x8000000 | 0x20000000 | 0x40000000
_NOSUID_NODEV, _BIND_ALL = 2 | 4, 0x1000 | 0x4000
_SET_INTERFACE_FLAGS, _LOOPBACK_UP = 0x8914, b"lo".ljust(16, b"\0") + b"\1".ljust(24, b"\0")
_CAPABILITIES_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def main() -> None:
    """Each message holds the folders to mount and three streams. The answer is an exit code."""
    link = socket.socket(fileno=os.dup(0))
    compile("", "", "exec")  # As in `forked`, so that every driver shares the work.

    def drive() -> None:
        link.close()
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
            os.close(stream)
        _isolated(replay.main, *marshal.loads(message))

    # A trial comes first, as a machine may allow one sandbox but not another inside it.
    link.send(marshal.dumps(_in_fork(lambda: _isolated(lambda: None, {}, []))))
    while True:
        message, streams, _, _ = socket.recv_fds(link, 65536, 3)
        if not message:
            return
        code = _in_fork(drive)
        for stream in streams:
            os.close(stream)
        link.send(marshal.dumps(code))


def _isolated(work: Callable[[], None], writable_mb: dict[str, int], kept: list[str]) -> None:
    user, group = os.getuid(), os.getgid()
    _call("unshare", _NEW_MOUNTS_HOST_IPC_PROCESSES_NETWORK | (_NEW_USER if user else 0))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items() if user else ():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    with socket.socket() as network:
        fcntl.ioctl(network, _SET_INTERFACE_FLAGS, _LOOPBACK_UP)
    _mount_empty_folders(writable_mb, kept)

    def as_process_1() -> None:
        _mount(b"proc", "/proc")
        # Root loses its capabilities when the driver becomes another user.
        if user:
            _call("capset", (ctypes.c_int * 2)(_CAPABILITIES_VERSION, 0), bytes(24))
        work()

    # When process 1 ends, the kernel ends all the others.
    os._exit(_in_fork(as_process_1) & 0xFF)


def _mount_empty_folders(writable_mb: dict[str, int], kept: list[str]) -> None:
    """What they would cover and must be kept, such as a Python under /tmp, is mounted again."""
    handles = {path: os.open(path, os.O_PATH) for path in kept}
    for folder, size in writable_mb.items():
        _mount(b"tmpfs", folder, f"mode=1777,size={size}m")
    mask = os.umask(0o022)
    for path, handle in handles.items():
        source = f"/proc/self/fd/{handle}"
        os.makedirs(path if os.path.isdir(source) else os.path.dirname(path), exist_ok=True)
        if not os.path.exists(path):
            open(path, "x").close()
        _call("mount", source.encode(), os.fsencode(path), None, ctypes.c_ulong(_BIND_ALL), None)
        os.close(handle)
    os.umask(mask)


def _in_fork(work: Callable[[], None]) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        work()
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)
    os._exit(0)


def _mount(kind: bytes, folder: str, options: str = "") -> None:
    _call("mount", kind, os.fsencode(folder), kind, ctypes.c_ulong(_NOSUID_NODEV), options.encode())


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
