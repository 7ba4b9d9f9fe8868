"""Step 2: attention through a block table, by fancy indexing."""

import numpy as np

from attention import attention
from model import rotate


def paged_attention(config, q, k, v, pool, block_table, start):
    positions = np.arange(start + len(q))
    size = pool.shape[2]
    blocks, slots = np.array(block_table)[positions // size], positions % size
    pool[0, blocks[start:], slots[start:]] = rotate(config, k, positions[start:])
    pool[1, blocks[start:], slots[start:]] = v
    q = rotate(config, q, positions[start:])
    return attention(q, pool[0, blocks, slots], pool[1, blocks, slots])
