"""Step 2: write slot by slot, and attend head by head."""

import numpy as np

from model import rotate, softmax


def paged_attention(config, q, k, v, pool, block_table, start):
    size = pool.shape[2]
    end = start + len(q)
    positions = np.arange(start, end)
    q = rotate(config, q, positions)
    k = rotate(config, k, positions)
    for i in range(len(q)):
        index, slot = divmod(start + i, size)
        pool[0][block_table[index]][slot] = k[i]
        pool[1][block_table[index]][slot] = v[i]
    keys = np.concatenate([pool[0][block] for block in block_table])[:end]
    values = np.concatenate([pool[1][block] for block in block_table])[:end]
    future = np.triu(np.full((len(q), end), -np.inf), start + 1)
    out = np.zeros(q.shape)
    for head in range(config.heads):
        group = head * config.kv_heads // config.heads
        scores = q[:, head] @ keys[:, group].T / np.sqrt(config.head_dim)
        out[:, head] = softmax(scores + future) @ values[:, group]
    return out
