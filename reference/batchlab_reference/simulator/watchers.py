"""What can be recorded as a simulation runs. Each costs time, so the caller chooses."""

import math
from array import array
from collections import defaultdict
from typing import NamedTuple

from batchlab_reference.simulator.engine import Stretch
from batchlab_reference.simulator.scheduler import Scheduler


class GapCounts:
    """How often each gap between a request's tokens occurred, in little memory.

    Steps of one stretch that are within 0.1% of each other count as their mean, to the microsecond.
    """

    def __init__(self) -> None:
        self._counts: defaultdict[int, int] = defaultdict(int)
        self._stalled_since: dict[int, float] = {}

    @property
    def gaps_ms(self) -> dict[float, int]:
        return {microseconds / 1000: count for microseconds, count in self._counts.items()}

    def __call__(self, stretch: Stretch, scheduler: Scheduler) -> None:
        step, start_ms, steps, first_ms, growth_ms = stretch
        done = 0
        while step.decodes and done < steps:
            gap_ms, alike = first_ms + growth_ms * done, steps - done
            if growth_ms * alike > gap_ms / 1000:
                alike = math.ceil(gap_ms / 1000 / growth_ms) or 1
            self._counts[round(1000 * (gap_ms + growth_ms * (alike - 1) / 2))] += (
                alike * step.decodes
            )
            done += alike
        for job in step.preempted:
            if job.tokens > job.prompt_tokens:
                self._stalled_since.setdefault(job.index, start_ms)
        if self._stalled_since:
            for job in step.chunks:
                if job.computed == job.tokens and job.index in self._stalled_since:
                    stall_ms = stretch.after(1) - self._stalled_since.pop(job.index)
                    self._counts[round(1000 * stall_ms)] += 1


class TokenTimes:
    """The time of every token, by the request's index."""

    def __init__(self) -> None:
        self.times_ms: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))

    def __call__(self, stretch: Stretch, scheduler: Scheduler) -> None:
        ends = array("d", map(stretch.after, range(1, stretch.steps + 1)))
        for job in scheduler.decoding.jobs:
            self.times_ms[job.index].extend(ends)
        for job in stretch.step.chunks:
            if job.computed == job.tokens:
                self.times_ms[job.index].extend(ends)


class Moment(NamedTuple):
    time_ms: float
    decoding: int
    prefilling: int
    waiting: int
    kv_tokens: int


class Occupancy:
    """The engine's state over time. A long run is thinned out evenly, to bound the memory."""

    _MOST = 20_000

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self._seen, self._keep_every, self._end_ms = 0, 1, math.inf

    def __call__(self, stretch: Stretch, scheduler: Scheduler) -> None:
        step, kv = stretch.step, scheduler.kv
        if stretch.start_ms > self._end_ms:
            self._add(Moment(self._end_ms, 0, 0, 0, 0))
        used = (kv.capacity - kv.free) * kv.block_size
        waiting = len(scheduler.waiting)
        self._add(Moment(stretch.start_ms, step.decodes, len(step.chunks), waiting, used))
        self._end_ms = stretch.after(stretch.steps)

    def _add(self, moment: Moment) -> None:
        if not self._seen % self._keep_every:
            self.moments.append(moment)
        self._seen += 1
        if len(self.moments) > self._MOST:
            del self.moments[1::2]
            self._keep_every *= 2
