"""Attention with a KV cache. A token's key and value never change, so each is computed once."""

import numpy as np

from batchlab_reference.engine.model import Array, Config, rotate, softmax


def attention(q: Array, keys: Array, values: Array) -> Array:
    """The queries belong to the last len(q) of the keys. Queries and keys are already rotated."""
    (new, heads, head_dim), (total, kv_heads, _) = q.shape, keys.shape
    shared = np.arange(heads) // (heads // kv_heads)  # The KV head of each query head.
    scores = q.transpose(1, 0, 2) @ keys[:, shared].transpose(1, 2, 0) / head_dim**0.5
    behind = np.arange(total - new, total)[:, None] - np.arange(total)
    weights = softmax(np.where(behind >= 0, scores, -np.inf))  # [heads, new, total]
    return (weights @ values[:, shared].transpose(1, 0, 2)).transpose(1, 0, 2)


class KVCache:
    """One layer's keys and values for one request, in arrays that grow."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.keys = self.values = np.empty((0, config.kv_heads, config.head_dim), np.float32)

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        """Take in the request's next tokens, and return their attention."""
        positions = len(self.keys) + np.arange(len(q))
        self.keys = np.concatenate([self.keys, rotate(self.config, k, positions)])
        self.values = np.concatenate([self.values, v])
        return attention(rotate(self.config, q, positions), self.keys, self.values)
