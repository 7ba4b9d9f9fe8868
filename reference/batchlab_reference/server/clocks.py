"""Event loops with exact timers or with virtual time, and a way to tell that one was held up."""

import asyncio
import math
import select
import selectors
import sys
from collections import deque
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_Events = list[tuple[selectors.SelectorKey, int]]


def run_in_real_time(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=_real_loop) as runner:
        return runner.run(main)


def run_in_virtual_time(main: Coroutine[Any, Any, T]) -> T:
    """The clock starts at 0, and jumps to the next timer whenever there is nothing else to do."""
    with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
        return runner.run(main)


class Pulse:
    """A request that comes while the process is held up lies unread, which no step shows."""

    _SECONDS, _REMEMBERED = 0.01, 5

    def __init__(self) -> None:
        self._due = math.inf
        self._overdue = deque([0.0], maxlen=self._REMEMBERED)

    async def beat(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._due = loop.time() + self._SECONDS
            await asyncio.sleep(self._SECONDS)
            self._overdue.append(loop.time() - self._due)

    def held_up_ms(self) -> float:
        """The longest hold-up of the last few beats."""
        return 1000 * max(0, asyncio.get_running_loop().time() - self._due, *self._overdue)


def _real_loop() -> asyncio.AbstractEventLoop:
    if sys.platform != "linux":
        return asyncio.new_event_loop()

    class Exact(selectors.EpollSelector):
        """epoll rounds a wait up to whole milliseconds, and `select` does not."""

        def select(self, timeout: float | None = None) -> _Events:
            select.select([self], [], [], timeout)
            return super().select(0)

    return asyncio.SelectorEventLoop(Exact())


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> _Events:
        if not (events := super().select(None if timeout is None else 0)):
            self.now += timeout or 0
        return events


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._jumping = _Jumping()
        super().__init__(self._jumping)

    def time(self) -> float:
        return self._jumping.now

    def hold_up(self, seconds: float) -> None:
        """As if the process had not been given the processor for so long."""
        self._jumping.now += seconds
