"""When requests are sent. Times are in milliseconds, and rates in requests a second."""

import math
import random
from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple


class ClosedLoop(NamedTuple):
    """Each client sends the next request as soon as its last one ends."""

    clients: int


Arrivals = Sequence[float] | ClosedLoop


def at_once(count: int) -> list[float]:
    return [0.0] * count


def even(count: int, rate: float) -> list[float]:
    return [index * 1000 / rate for index in range(count)]


def poisson(count: int, rate: float, seed: int) -> list[float]:
    """Exponential gaps, scaled as vLLM's benchmark does so that the last ends at count / rate."""
    # Python guarantees the sequence of `random`, but not of `expovariate`.
    draw = random.Random(seed).random
    times = list(accumulate(-math.log(1 - draw()) for _ in range(count)))
    scale = count * 1000 / rate / times[-1]
    return [time * scale for time in times]


class Load(NamedTuple):
    """The load of one run, simulated or real."""

    rate: float = math.inf
    """Of Poisson arrivals, in requests a second. At infinity they all come at once."""
    concurrency: int | None = None
    """A closed loop of this many clients, in place of the rate."""

    def arrivals(self, count: int, seed: int) -> Arrivals:
        if self.concurrency:
            return ClosedLoop(self.concurrency)
        return poisson(count, self.rate, seed) if self.rate < math.inf else at_once(count)


class Sender:
    """Hands over the requests' indices in order of arrival. Ties keep the input's order."""

    def __init__(self, arrivals: Arrivals, count: int) -> None:
        self._order: Sequence[int]
        if isinstance(arrivals, ClosedLoop):
            self._order = range(count)
            self.due = deque(at_once(min(arrivals.clients, count)))
        else:
            self._order = sorted(range(count), key=arrivals.__getitem__)
            self.due = deque(sorted(arrivals))
        self._sent = 0
        self._without_a_time = count - len(self.due)

    @property
    def awaits_answers(self) -> bool:
        return self._without_a_time > 0

    def send(self) -> tuple[int, float]:
        self._sent += 1
        return self._order[self._sent - 1], self.due.popleft()

    def answered(self, now_ms: float) -> None:
        if self._without_a_time:
            self._without_a_time -= 1
            self.due.append(now_ms)
