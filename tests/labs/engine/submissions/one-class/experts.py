import math
from collections import defaultdict

import numpy as np


def mix(x, router, experts, top_k):
    jobs = defaultdict(list)
    for row, scores in enumerate(x.astype("float64") @ router):
        scores = scores - scores.max()
        best = sorted(range(len(experts)), key=lambda e: -scores[e])[:top_k]
        total = sum(math.exp(scores[e]) for e in best)
        for e in best:
            jobs[e].append((row, math.exp(scores[e]) / total))
    out = np.zeros(x.shape)
    for e, pairs in jobs.items():
        for (row, weight), y in zip(pairs, experts[e](np.array([x[row] for row, _ in pairs]))):
            out[row] += weight * y
    return out
