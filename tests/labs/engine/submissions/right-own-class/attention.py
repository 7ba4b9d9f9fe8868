"""Step 1: one query at a time, over lists of rows."""

import numpy as np

from model import rotate, softmax


def one_query(config, query, keys, values):
    share = config.heads // config.kv_heads
    rows = []
    for group in range(config.kv_heads):
        scores = query[group * share : (group + 1) * share] @ keys[:, group].T
        rows.append(softmax(scores / np.sqrt(config.head_dim)) @ values[:, group])
    return np.concatenate(rows)


class KVCache:
    def __init__(self, config):
        self.config = config
        self.keys = []
        self.values = []

    def attend(self, q, k, v):
        out = []
        for i in range(len(q)):
            position = np.array([len(self.keys)])
            self.keys.append(rotate(self.config, k[i : i + 1], position)[0])
            self.values.append(v[i].copy())
            query = rotate(self.config, q[i : i + 1], position)[0]
            out.append(one_query(self.config, query, np.array(self.keys), np.array(self.values)))
        return np.array(out)
