"""Sorts the (token, expert) pairs by expert, as a fused kernel does."""
import numpy as np
from model import softmax


def mix(x, router, experts, top_k):
    scores = x @ router
    top = np.argpartition(-scores, top_k)[:, :top_k]
    order = np.argsort(top.ravel(), kind="stable")
    parts = np.split(x[order // top_k], np.cumsum(np.bincount(top.ravel(), minlength=len(experts)))[:-1])
    y = np.concatenate([expert(part) for expert, part in zip(experts, parts) if len(part)])
    y = y[np.argsort(order)].reshape(len(x), top_k, -1)
    return (softmax(np.take_along_axis(scores, top, 1))[..., None] * y).sum(1)
