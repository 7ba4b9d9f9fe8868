"""Summaries of latency samples."""

import math
from collections.abc import Sequence


def nearest_rank(values: Sequence[float], percent: int) -> float:
    """The smallest sample that `percent` of the samples do not exceed."""
    return sorted(values)[max(math.ceil(percent * len(values) / 100), 1) - 1]


def interpolated(values: Sequence[float], percent: int) -> float:
    """The percentile between neighbouring samples, as NumPy gives by default."""
    ordered = sorted(values)
    position = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)
