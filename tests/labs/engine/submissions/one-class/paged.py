import numpy as np
from attention import one_query
from model import rotate


def paged_attention(config, q, k, v, pool, block_table, start):
    size, rows = pool.shape[2], []
    for i in range(len(q)):
        at = np.array([start + i])
        index, slot = divmod(start + i, size)
        pool[0, block_table[index], slot] = rotate(config, k[i:i + 1], at)[0]
        pool[1, block_table[index], slot] = v[i]
        pairs = [pool[:, block_table[p // size], p % size] for p in range(start + i + 1)]
        rows.append(one_query(config, rotate(config, q[i:i + 1], at)[0], pairs))
    return np.array(rows)
