"""Work that several rules need is done once, even when it fails."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def once(self, work: Callable[..., T], *arguments: object) -> T:
        """The outcome of `work(self, *arguments)`, be it a value or an exception."""
        key = (work, *arguments)
        if key not in self._known:
            try:
                self._known[key] = work(self, *arguments)
            except Exception as stop:
                self._known[key] = stop
        outcome: T = self._known[key]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    @cached_property
    def _known(self) -> dict[object, Any]:
        return {}
