"""Paged attention. All requests share one pool of blocks, and a table says which are whose."""

import numpy as np

from batchlab_reference.engine.attention import attention
from batchlab_reference.engine.model import Array, Config, rotate


def paged_attention(
    config: Config, q: Array, k: Array, v: Array, pool: Array, block_table: list[int], start: int
) -> Array:
    """Store the tokens from position `start` on, and return their attention.

    The pool is one layer's: [keys or values, block, slot, kv_heads, head_dim].
    """
    keys, values = pool
    block_size = keys.shape[1]
    positions = np.arange(start + len(q))
    blocks = np.array(block_table)[positions // block_size]
    slots = positions % block_size
    keys[blocks[start:], slots[start:]] = rotate(config, k, positions[start:])
    values[blocks[start:], slots[start:]] = v
    q = rotate(config, q, positions[start:])
    return attention(q, keys[blocks, slots], values[blocks, slots])
