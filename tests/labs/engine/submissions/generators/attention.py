"""Keeps the keys unrotated, and rotates them as complex numbers when it reads."""
import numpy as np


def turn(config, x, start):
    half = config.head_dim // 2
    angle = np.outer(start + np.arange(len(x)), config.rope_theta ** (-np.arange(half) / half))
    z = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angle)[:, None]
    return np.concatenate([z.real, z.imag], -1).astype(x.dtype)


def causal(q, keys, values):
    keys, values = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (keys, values))
    s = np.einsum("nhd,thd->hnt", q, keys) / np.sqrt(q.shape[-1])
    s = np.where(np.tril(np.ones(s.shape[1:], bool), len(keys) - len(q)), s, -np.inf)
    p = np.exp(s - s.max(-1, keepdims=True))
    return np.einsum("hnt,thd->nhd", p / p.sum(-1, keepdims=True), values)


class KVCache:
    def __init__(self, config):
        self.config, self.k, self.v = config, [], []

    def attend(self, q, k, v):
        q = turn(self.config, q, len(self.k))
        self.k.extend(k)
        self.v.extend(v)
        return causal(q, turn(self.config, np.array(self.k), 0), np.array(self.v))
