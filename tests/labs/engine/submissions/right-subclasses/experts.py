"""Step 7: one call for each chosen expert."""

import numpy as np

from model import softmax


def mix(x, router, experts, top_k):
    odds = softmax(x @ router)
    chosen = np.argsort(-odds, axis=1)[:, :top_k]
    weights = np.take_along_axis(odds, chosen, axis=1)
    weights = weights / weights.sum(axis=1, keepdims=True)
    out = np.zeros_like(x)
    for expert in np.unique(chosen):
        rows, ranks = np.nonzero(chosen == expert)
        out[rows] += weights[rows, ranks, None] * experts[expert](x[rows])
    return out
