"""Event loops: one whose timers are exact, and one whose time passes without any waiting."""

import asyncio
import select
import selectors
import sys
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
