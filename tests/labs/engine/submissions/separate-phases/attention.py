"""A buffer that doubles, einsum, and float32 throughout."""
import numpy as np
from model import rotate


def masked(config, q, keys, values, positions):
    q = q.astype(np.float32).reshape(len(q), config.kv_heads, -1, config.head_dim)
    scores = np.einsum("nkgd,tkd->nkgt", q, keys.astype(np.float32)) * np.float32(config.head_dim ** -0.5)
    scores += np.where(np.arange(len(keys)) > positions[:, None], np.float32(-1e9), np.float32(0))[:, None, None]
    p = np.exp(scores - scores.max(-1, keepdims=True))
    out = np.einsum("nkgt,tkd->nkgd", p / p.sum(-1, keepdims=True), values.astype(np.float32))
    return out.reshape(len(q), config.heads, config.head_dim)


class KVCache:
    def __init__(self, config):
        self.config, self.n = config, 0
        self.kv = np.zeros((2, 2, config.kv_heads, config.head_dim), np.float32)

    def attend(self, q, k, v):
        positions = np.arange(self.n, self.n + len(q))
        self.n += len(q)
        while self.kv.shape[1] < self.n:
            self.kv = np.concatenate([self.kv, np.zeros_like(self.kv)], axis=1)
        self.kv[:, positions] = rotate(self.config, k, positions), v
        return masked(self.config, rotate(self.config, q, positions), *self.kv, positions)
