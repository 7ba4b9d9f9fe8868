"""Sockets that note when data arrived. Linux knows, so a client that reads late is still right."""

import socket
import struct
import sys
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("@ll")
# asyncio asks for 256 KiB, and allocating that much costs more than the read.
_MOST_BYTES = 32 * 1024


class Arrival:
    at = 0.0
    """When the data of the latest read came, by `perf_counter`."""


ARRIVAL = ContextVar[Arrival]("arrival")
"""Where the sockets that this task opens leave their times."""


class StampedSocket(socket.socket):
    def __init__(self, address_info: tuple[Any, ...]) -> None:
        super().__init__(*address_info[:3])
        self._arrival = ARRIVAL.get()
        if sys.platform == "linux":
            with suppress(OSError):
                self.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    if sys.platform == "linux":

        def recv(self, size: int, flags: int = 0, /) -> bytes:
            data, stamps, _, _ = self.recvmsg(min(size, _MOST_BYTES), 64, flags)
            self._note(stamps)
            return data

        def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
            """TLS reads with this."""
            count, stamps, _, _ = self.recvmsg_into(
                [memoryview(buffer)[: nbytes or None]], 64, flags
            )
            self._note(stamps)
            return count

    def _note(self, stamps: list[tuple[int, int, bytes]]) -> None:
        wall_ns, now, age = time.time_ns(), time.perf_counter(), 0.0
        for _, _, stamp in stamps:
            seconds, nanoseconds = _TIMESPEC.unpack(stamp)
            age = (wall_ns - seconds * 10**9 - nanoseconds) / 1e9
        # The stamp is by the wall clock, which may have been set since. Times never run backwards.
        self._arrival.at = max(now - max(age, 0), self._arrival.at)
