"""Who holds a slot when, counted in iterations. A request keeps its slot for `length` of them.

This is the simulator's schedule in closed form, for the case where only slots are scarce. It serves
searches over many workloads, and a property test holds it to the simulator.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Schedule(NamedTuple):
    starts: list[int]
    """The iteration that admits each request."""
    iterations: int


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def static(lengths: Sequence[int], size: int) -> Schedule:
    """A batch holds every slot until its longest request ends."""
    starts: list[int] = []
    now = 0
    for batch in batches(lengths, size):
        starts += [now] * len(batch)
        now += max(batch)
    return Schedule(starts, now)


def continuous(lengths: Sequence[int], slots: int, ready: Sequence[int] | None = None) -> Schedule:
    """Each request, in order, takes the first slot that is free once it is `ready`."""
    free_at = [0] * min(slots, len(lengths))
    starts = []
    for length, earliest in zip(lengths, ready or [0] * len(lengths), strict=True):
        start = max(free_at[0], earliest)
        starts.append(start)
        heapq.heapreplace(free_at, start + length)
    return Schedule(starts, max(free_at))


def peak_running(lengths: Sequence[int], schedule: Schedule) -> int:
    ends: list[int] = []
    peak = 0
    for start, length in zip(schedule.starts, lengths, strict=True):
        while ends and ends[0] <= start:
            heapq.heappop(ends)
        heapq.heappush(ends, start + length)
        peak = max(peak, len(ends))
    return peak
