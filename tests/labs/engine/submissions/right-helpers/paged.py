"""Step 2: write a run of slots in each block."""

import numpy as np

from attention import over_tiles
from model import rotate


def paged_attention(config, q, k, v, pool, block_table, start):
    size, end = pool.shape[2], start + len(q)
    fresh = np.stack([rotate(config, k, np.arange(start, end)), v])
    at = start
    while at < end:
        slot = at % size
        count = min(size - slot, end - at)
        pool[:, block_table[at // size], slot : slot + count] = fresh[:, at - start :][:, :count]
        at += count
    both = pool[:, block_table].reshape(2, -1, config.kv_heads, config.head_dim)
    return over_tiles(config, q, start, [both[:, :end]])
