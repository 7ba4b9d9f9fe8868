"""Whole blocks are gathered, and the mask hides what lies beyond the last token."""
import numpy as np
from attention import masked
from model import rotate


def paged_attention(config, q, k, v, pool, block_table, start):
    size = pool.shape[2]
    positions = np.arange(start, start + len(q))
    flat = pool.reshape(2, -1, *pool.shape[3:])
    slot_mapping = [block_table[p // size] * size + p % size for p in positions]
    flat[0, slot_mapping], flat[1, slot_mapping] = rotate(config, k, positions), v
    keys, values = pool[:, block_table].reshape(2, -1, *pool.shape[3:])
    return masked(config, rotate(config, q, positions), keys, values, positions)
