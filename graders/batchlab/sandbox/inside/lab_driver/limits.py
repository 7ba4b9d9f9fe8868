"""Limits that every script inherits from the driver."""

from __future__ import annotations

import contextlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MIB = 1 << 20


def drop_root(user: int | None) -> None:
    """Root ignores the process limit, and file permissions."""
    if user is not None:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)


def apply(limits: dict[str, Any], own_processes: bool) -> None:
    if sys.platform == "win32":
        return
    import resource

    wanted = {
        resource.RLIMIT_AS: limits["memory_mb"] * MIB,
        resource.RLIMIT_FSIZE: limits["output_mb"] * MIB,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: 256,
        # A backstop that ends a spinning script even if the driver is killed.
        resource.RLIMIT_CPU: int(limits["seconds"] * (os.cpu_count() or 1)) + 5,
    }
    if own_processes:
        # Elsewhere this would count all of the user's processes.
        wanted[resource.RLIMIT_NPROC] = limits["processes"]
    for kind, amount in wanted.items():
        # The limit may be lower already, and macOS has none on address space.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (amount, amount))


def hogs_memory(limits: dict[str, Any]) -> bool:
    """Over all of this user's processes. Forks count shared pages again, so they get double."""
    pages = 0
    for entry in os.scandir("/proc"):
        with contextlib.suppress(OSError, ValueError, IndexError):
            if entry.name.isdecimal() and entry.stat().st_uid == os.getuid():
                with open(f"{entry.path}/statm") as file:
                    pages += int(file.read().split()[1])
    return bool(pages * os.sysconf("SC_PAGE_SIZE") > 2 * limits["memory_mb"] * MIB)
