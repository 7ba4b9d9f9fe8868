"""One key at a time, with a running softmax, in float64."""
import math

import numpy as np
from model import rotate


def one_query(config, q, pairs):
    group = config.heads // config.kv_heads
    out = []
    for h in range(config.heads):
        top, total, acc = -math.inf, 0.0, np.zeros(config.head_dim)
        for key, value in pairs:
            score = float(q[h] @ key[h // group]) / math.sqrt(config.head_dim)
            new_top = max(top, score)
            old, weight = math.exp(top - new_top), math.exp(score - new_top)
            top, total, acc = new_top, total * old + weight, acc * old + weight * value[h // group]
        out.append(acc / total)
    return out


class KVCache:
    def __init__(self, config):
        self.config, self.pairs = config, []

    def attend(self, q, k, v):
        rows = []
        for i in range(len(q)):
            at = np.array([len(self.pairs)])
            self.pairs.append((rotate(self.config, k[i:i + 1].astype("float64"), at)[0], v[i]))
            rows.append(one_query(self.config, rotate(self.config, q[i:i + 1].astype("float64"), at)[0], self.pairs))
        return rows
