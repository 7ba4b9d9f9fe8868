"""Limits that every script inherits from the driver."""

import contextlib
import os
import sys
from typing import Any

MIB = 1 << 20


def drop_root(user: int | None) -> None:
    """Root ignores the process limit, and file permissions."""
    if user is not None:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)


def apply(limits: dict[str, Any], isolated: bool) -> None:
    if sys.platform == "win32":
        return
    import resource

    wanted = {
        resource.RLIMIT_AS: limits["memory_mb"] * MIB,
        resource.RLIMIT_FSIZE: limits["output_mb"] * MIB,
        resource.RLIMIT_CORE: 0,
        # A backstop that ends a spinning script even if the driver is killed.
        resource.RLIMIT_CPU: int(limits["seconds"] * (os.cpu_count() or 1)) + 5,
    }
    if isolated:
        # Elsewhere this would count all of the user's processes.
        wanted[resource.RLIMIT_NPROC] = limits["processes"]
    for kind, amount in wanted.items():
        # The limit may be lower already, and macOS has none on address space.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (amount, amount))
