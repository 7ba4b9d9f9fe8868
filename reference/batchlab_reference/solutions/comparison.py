"""When repeated runs confirm a difference."""

from collections.abc import Sequence
from enum import StrEnum
from math import comb

FEWEST_SEEDS = 3
CLOCK_TOLERANCE = 0.03


class Verdict(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    NOT_CONFIRMED = "not confirmed"


def verdict(before: Sequence[float], after: Sequence[float]) -> Verdict:
    """Confirmed only when each side has enough seeds, and the two ranges do not meet."""
    if min(len(before), len(after)) >= FEWEST_SEEDS:
        if min(after) > max(before):
            return Verdict.HIGHER
        if max(after) < min(before):
            return Verdict.LOWER
    return Verdict.NOT_CONFIRMED


def clock_moved(clocks: Sequence[float | None], tolerance: float = CLOCK_TOLERANCE) -> bool:
    """Then the runs are no fair comparison. An unknown clock says nothing."""
    known = [clock for clock in clocks if clock]
    return bool(known) and min(known) < (1 - tolerance) * max(known)


def chance_of_no_overlap(seeds: int) -> float:
    """With no real difference, all orders of the runs are as likely. Two keep the sides apart."""
    return 2 / comb(2 * seeds, seeds)


def change(before: float, after: float) -> float:
    return after / before - 1
