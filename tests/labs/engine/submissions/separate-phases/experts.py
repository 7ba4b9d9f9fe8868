import numpy as np
from model import softmax


def mix(x, router, experts, top_k):
    x = x.astype(np.float32)
    scores = x @ router.astype(np.float32)
    cut = np.partition(scores, -top_k, axis=1)[:, [-top_k]]
    gates = softmax(np.where(scores >= cut, scores, -np.inf))
    out = np.zeros_like(x)
    for e, expert in enumerate(experts):  # An expert that nobody chose is called with no rows.
        mask = gates[:, e] > 0
        out[mask] += gates[mask, e][:, None] * expert(x[mask])
    return out
