import numpy as np
from attention import causal, turn


def paged_attention(config, q, k, v, pool, block_table, start):
    own = np.concatenate([pool[:, block] for block in block_table], axis=1)
    end = start + len(q)
    own[:, start:end] = turn(config, k, start), v
    for block, part in zip(block_table, np.split(own, len(block_table), axis=1)):
        pool[:, block] = part
    return causal(turn(config, q, start), own[0, :end], own[1, :end])
