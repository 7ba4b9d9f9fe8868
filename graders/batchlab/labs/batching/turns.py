"""Step 6: whose wait a script reports, whatever its arrivals, order of requests and run length.

When all replies are equally long and the slots cannot keep up, requests are served in turns, one
to a slot. Two such runs differ only in the length of a turn. The queue then tells how many
requests were sent, and the growth of the wait tells for how many turns the reported one waited.
"""

import math
from typing import NamedTuple

LONGER = 1.5
"""How much longer the second run's replies are."""
_ROUND = 50


class Turns(NamedTuple):
    slots: int
    requests: int

    def at(self, percent: float) -> int:
        """How many turns the request at that percentile waits, by the lowest usual index."""
        return int(percent / 100 * (self.requests - 1)) // self.slots

    def is_p99(self, turns: float) -> bool:
        return self.at(99) - 0.05 < turns < self.at(100) + 0.05

    def is_lower(self, turns: float) -> bool:
        """Whether a p95, or less, would give so few."""
        return turns < math.ceil(0.95 * self.requests) // self.slots + 0.05

    def mean_queues(self) -> tuple[float, float]:
        """If arrivals took no time: until the last request ends, and until it is admitted."""
        last = self.at(100)
        waited = last * (self.requests - self.slots * (last + 1) / 2)
        return waited / (last + 1), waited / last

    def queue_during_arrivals(self) -> float:
        return (self.requests - self.slots) ** 2 / (2 * self.requests)


def runs_behind(slots: int, queue: float, longer: float, rounding: float) -> list[Turns]:
    """The runs that give these two mean queues. If one has a round length, the others do not."""
    # What arrivals take off the queue shrinks in proportion as the turns grow.
    endless = (LONGER * longer - queue) / (LONGER - 1)

    def fits(run: Turns, play: float) -> bool:
        if abs(longer - queue) <= 2 * rounding:  # Sampled before the first turn was over.
            return abs(run.queue_during_arrivals() - queue) < 8
        return any(abs(mean - endless) < play + 5 * rounding for mean in run.mean_queues())

    lengths = range(max(slots + 1, int(2 * endless) - 2 * slots), int(2 * endless) + 4 * slots)
    runs = [Turns(slots, length) for length in lengths]
    round_runs = [run for run in runs if is_round(run) and fits(run, 0.15)]
    return round_runs or [run for run in runs if fits(run, 1)]


def is_round(run: Turns) -> bool:
    return run.requests % _ROUND == 0
