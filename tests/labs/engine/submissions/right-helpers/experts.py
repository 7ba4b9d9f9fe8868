"""Step 7: sort the (token, expert) pairs by expert, and cut them into runs."""

import numpy as np

from model import softmax


def mix(x, router, experts, top_k):
    scores = x @ router
    chosen = np.argpartition(scores, -top_k)[:, -top_k:]
    weights = softmax(np.take_along_axis(scores, chosen, -1))
    order = chosen.ravel().argsort()
    answers = np.empty((chosen.size, x.shape[1]), x.dtype)
    at = 0
    for expert, count in zip(experts, np.bincount(chosen.ravel())):
        if count:
            pairs = order[at : at + count]
            answers[pairs] = expert(x[pairs // top_k])
        at += count
    return (answers.reshape(len(x), top_k, -1) * weights[..., None]).sum(axis=1)
