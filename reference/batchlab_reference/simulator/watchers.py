"""What can be recorded as a simulation runs. Each costs time, so the caller chooses."""

import math
from array import array
from collections import defaultdict
from typing import NamedTuple

from batchlab_reference.simulator.engine import RepeatedStep
from batchlab_reference.simulator.scheduler import Scheduler


class GapCounts:
    """How often each gap between a request's tokens occurred, in little memory.

    Repeats of one step that are within 0.1% of each other count as their mean, to the microsecond.
    """

    def __init__(self) -> None:
        self._counts: defaultdict[int, int] = defaultdict(int)
        self._stalled_since: dict[int, float] = {}

    @property
    def gaps_ms(self) -> dict[float, int]:
        return {microseconds / 1000: count for microseconds, count in self._counts.items()}

    def __call__(self, repeated: RepeatedStep, scheduler: Scheduler) -> None:
        step, start_ms, steps, first_ms, growth_ms = repeated
        done = 0
        while step.decodes and done < steps:
            gap_ms, alike = first_ms + growth_ms * done, steps - done
            if growth_ms * alike > gap_ms / 1000:
                alike = math.ceil(gap_ms / 1000 / growth_ms) or 1
            self._counts[round(1000 * (gap_ms + growth_ms * (alike - 1) / 2))] += (
                alike * step.decodes
            )
            done += alike
        for seq in step.preempted:
            if seq.tokens > seq.prompt_tokens:
                self._stalled_since.setdefault(seq.index, start_ms)
        if self._stalled_since:
            for seq in step.chunks:
                if seq.computed == seq.tokens and seq.index in self._stalled_since:
                    stall_ms = repeated.after(1) - self._stalled_since.pop(seq.index)
                    self._counts[round(1000 * stall_ms)] += 1


class TokenTimes:
    """The time of every token, by the request's index."""

    def __init__(self) -> None:
        self.times_ms: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))

    def __call__(self, repeated: RepeatedStep, scheduler: Scheduler) -> None:
        ends = array("d", map(repeated.after, range(1, repeated.steps + 1)))
        for seq in scheduler.decoding.seqs:
            self.times_ms[seq.index].extend(ends)
        for seq in repeated.step.chunks:
            if seq.computed == seq.tokens:
                self.times_ms[seq.index].extend(ends)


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

    def __call__(self, repeated: RepeatedStep, scheduler: Scheduler) -> None:
        step, kv = repeated.step, scheduler.kv
        if repeated.start_ms > self._end_ms:
            self._add(Moment(self._end_ms, 0, 0, 0, 0))
        used = (kv.capacity - kv.free) * kv.block_size
        waiting = len(scheduler.waiting)
        self._add(Moment(repeated.start_ms, step.decodes, len(step.chunks), waiting, used))
        self._end_ms = repeated.after(repeated.steps)

    def _add(self, moment: Moment) -> None:
        if not self._seen % self._keep_every:
            self.moments.append(moment)
        self._seen += 1
        if len(self.moments) > self._MOST:
            del self.moments[1::2]
            self._keep_every *= 2
