"""Step 1: attention with a KV cache, for all heads in one einsum."""

import numpy as np

from model import rotate, softmax


def attention(q, keys, values):
    new, heads, head_dim = q.shape
    total, kv_heads, _ = keys.shape
    grouped = q.reshape(new, kv_heads, heads // kv_heads, head_dim)
    scores = np.einsum("nkgd,tkd->kgnt", grouped, keys) / head_dim**0.5
    seen = np.arange(total) <= np.arange(total - new, total)[:, None]
    weights = softmax(np.where(seen, scores, -np.inf))
    return np.einsum("kgnt,tkd->nkgd", weights, values).reshape(q.shape)


class KVCache:
    def __init__(self, config):
        self.config = config
        self.keys = self.values = np.empty((0, config.kv_heads, config.head_dim))

    def attend(self, q, k, v):
        positions = len(self.keys) + np.arange(len(q))
        self.keys = np.concatenate([self.keys, rotate(self.config, k, positions)])
        self.values = np.concatenate([self.values, v])
        return attention(rotate(self.config, q, positions), self.keys, self.values)
