"""The case: two token budgets at several request rates, and what their table shows."""

from collections.abc import Mapping
from enum import StrEnum
from itertools import pairwise
from typing import Any, NamedTuple

from batchlab_reference.solutions.comparison import clock_moved

Bounds = tuple[float | None, float | None]
"""The least and the most over the seeds, as far as they are known."""


class Cell(NamedTuple):
    """One budget at one rate. Times are in ms: the median TTFT and TPOT, and the p99 ITL."""

    ttft: float
    tpot: float
    itl: float
    ttft_range: Bounds = (None, None)
    itl_range: Bounds = (None, None)
    clock_mhz: float | None = None


class AtRate(NamedTuple):
    rate: float
    small: Cell
    large: Cell
    apart: tuple[str, ...] = ()
    """The metrics whose ranges are known not to overlap, where the ranges are not given."""

    def confirms(self, metric: str) -> bool:
        if clock_moved([self.small.clock_mhz, self.large.clock_mhz]):
            return False
        one, other = (getattr(cell, f"{metric}_range") for cell in (self.small, self.large))
        if None in (*one, *other):
            return metric in self.apart
        return bool(one[0] > other[1] or other[0] > one[1])


class SlowStart(StrEnum):
    """How to report a first token that is slower at the lowest rate than at the next."""

    OPEN = "open"
    NOISE = "noise"
    CLOCK = "clock"


class BudgetCase(NamedTuple):
    seed: int
    server: str
    budgets: tuple[int, int]
    prompt_tokens: tuple[int, int]
    output_tokens: tuple[int, int]
    clock_mhz: tuple[float, float]
    """The range of the median clock, in the runs that give none of their own."""
    rows: tuple[AtRate, ...]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "BudgetCase":
        rows = tuple(
            AtRate(row["rate"], Cell(**row["small"]), Cell(**row["large"]), row.get("apart", ()))
            for row in values["rows"]
        )
        case = cls._make(values[name] for name in cls._fields)._replace(rows=rows)
        if any(a.rate >= b.rate for a, b in pairwise(rows)) or case.budgets[0] >= case.budgets[1]:
            raise ValueError("give the rates, and the budgets, from the lowest to the highest.")
        if rows[0].small.ttft <= rows[1].small.ttft:
            raise ValueError("with the small budget, TTFT must be highest at the lowest rate.")
        return case

    @property
    def clock_explains_a_row(self) -> bool:
        return clock_moved([self._clock(cell) for row in self.rows for cell in row[1:3]])

    @property
    def slow_start(self) -> SlowStart:
        lowest, next_up = (row.small for row in self.rows[:2])
        if (
            clock_moved(clocks := [self._clock(lowest), self._clock(next_up)])
            and clocks[0] < clocks[1]
        ):
            return SlowStart.CLOCK
        least, most = lowest.ttft_range[0], next_up.ttft_range[1]
        return SlowStart.OPEN if least and most and least > most else SlowStart.NOISE

    @property
    def running_streams(self) -> float:
        """At the highest rate, by Little's law: arrivals a second, times the seconds in decode."""
        row = self.rows[-1]
        return row.rate * sum(self.output_tokens) / 2 * row.small.tpot / 1000

    def _clock(self, cell: Any) -> float:
        return float(cell.clock_mhz or sum(self.clock_mhz) / 2)
