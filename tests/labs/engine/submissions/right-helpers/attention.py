"""Step 1: a buffer that doubles, and a running softmax over tiles. Step 2 uses `over_tiles`."""

import numpy as np

from model import rotate

TILE = 16


def over_tiles(config, q, start, tiles):
    """Attention for unrotated queries from position `start`, over (keys, values) in order."""
    positions = start + np.arange(len(q))
    q = rotate(config, q, positions).transpose(1, 0, 2) * config.head_dim**-0.5
    repeats = config.heads // config.kv_heads
    top, total, out, first = -np.inf, 0.0, 0.0, 0
    for keys, values in tiles:
        scores = q @ keys.repeat(repeats, axis=1).transpose(1, 2, 0)
        scores[:, positions[:, None] < first + np.arange(len(keys))] = -np.inf
        new_top = np.maximum(top, scores.max(axis=-1, keepdims=True))
        powers, fade = np.exp(scores - new_top), np.exp(top - new_top)
        total = total * fade + powers.sum(axis=-1, keepdims=True)
        out = out * fade + powers @ values.repeat(repeats, axis=1).transpose(1, 0, 2)
        top = new_top
        first += len(keys)
    return (out / total).transpose(1, 0, 2)


def in_tiles(both):
    return (both[:, at : at + TILE] for at in range(0, both.shape[1], TILE))


class KVCache:
    def __init__(self, config):
        self.config = config
        self.length = 0
        self.buffer = np.zeros((2, 8, config.kv_heads, config.head_dim), np.float32)

    def attend(self, q, k, v):
        start, end = self.length, self.length + len(q)
        while self.buffer.shape[1] < end:
            self.buffer = np.concatenate([self.buffer, np.zeros_like(self.buffer)], axis=1)
        self.buffer[:, start:end] = rotate(self.config, k, np.arange(start, end)), v
        self.length = end
        return over_tiles(self.config, q, start, in_tiles(self.buffer[:, :end]))
