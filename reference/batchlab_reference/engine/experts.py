"""A mixture of experts. Reading an expert's weights is the cost, so each runs once a step."""

from collections.abc import Sequence

import numpy as np

from batchlab_reference.engine.model import Array, Expert, softmax


def route(x: Array, router: Array, top_k: int) -> dict[int, tuple[Array, Array]]:
    """For each expert that is used: the rows of x that chose it, and their weights as a column."""
    odds = softmax(x @ router)
    chosen = np.argsort(-odds)[:, :top_k]
    weights = np.take_along_axis(odds, chosen, axis=1)
    weights = weights / weights.sum(axis=1, keepdims=True)
    groups = {}
    for expert in np.unique(chosen):
        rows, ranks = np.nonzero(chosen == expert)
        groups[int(expert)] = rows, weights[rows, ranks, None]
    return groups


def mix(x: Array, router: Array, experts: Sequence[Expert], top_k: int) -> Array:
    out = np.zeros_like(x)
    for expert, (rows, weights) in route(x, router, top_k).items():
        out[rows] += weights * experts[expert](x[rows])
    return out
