"""Levenberg-Marquardt for a few parameters that cannot be negative, on a ragged function."""

from collections.abc import Callable
from functools import reduce
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.floating[Any]]

# The simulator's response is ragged at a fine scale, so slopes are taken over wide steps first.
_SLOPE_STEPS = (0.2, 0.05, 0.01)
_DAMPINGS = (1e-5, 1e-3, 1e-2, 1e-1, 1, 10)
_ROUNDS = 8
_WORTH_A_ROUND = 0.01
_LOSS = attrgetter("loss")


class _Trial(NamedTuple):
    loss: float
    point: Vector
    errors: Vector


def minimize(errors: Callable[[Vector], Vector], starts: Vector, outlier: float) -> Vector:
    """Parameters should be of the order of 1. Errors above `outlier` count only by their size."""

    def trial(point: Vector) -> _Trial:
        left = errors(point)
        return _Trial(float((np.hypot(left, outlier) - outlier).sum()), point, left)

    def descend(best: _Trial, width: float) -> _Trial:
        for _ in range(_ROUNDS):
            loss, point, left = best
            slopes = _slopes(errors, point, width)
            weighted = slopes.T / np.hypot(left, outlier)
            moves = (_move(point, weighted @ left, weighted @ slopes, one) for one in _DAMPINGS)
            best = min(best, *map(trial, moves), key=_LOSS)
            if best.loss >= (1 - _WORTH_A_ROUND) * loss:
                break
        return best

    best, *rivals = (descend(trial(start), _SLOPE_STEPS[0]) for start in starts)
    for rival in rivals:
        # A narrow win may be the raggedness alone, so the likeliest start, the first, then stands.
        if rival.loss < best.loss / 2:
            best = rival
    return reduce(descend, _SLOPE_STEPS[1:], best).point


def _slopes(errors: Callable[[Vector], Vector], point: Vector, width: float) -> Vector:
    nudges = np.diag(width * (1 + point) / 2)
    ends = ((point + nudge, np.maximum(point - nudge, 0)) for nudge in nudges)
    return np.column_stack([(errors(up) - errors(down)) / (up - down).sum() for up, down in ends])


def _move(point: Vector, gradient: Vector, curvature: Vector, damping: float) -> Vector:
    """A parameter that would turn negative is held at 0, and the rest are solved for again."""
    damped = curvature + damping * np.diag(np.diag(curvature))
    free = np.ones(len(point), dtype=bool)
    while True:
        step = np.where(free, 0, -point)
        pull = -(gradient + damped @ step)[free]
        step[free] = np.linalg.lstsq(damped[np.ix_(free, free)], pull, rcond=None)[0]
        moved: Vector = point + step
        if not (moved < 0).any():
            return moved
        free &= moved >= 0
