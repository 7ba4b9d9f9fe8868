"""Step 7: lists of rows for each expert."""

import numpy as np


def mix(x, router, experts, top_k):
    mail = {}
    for row in range(len(x)):
        scores = x[row] @ router
        best = sorted(range(len(experts)), key=lambda e: scores[e], reverse=True)[:top_k]
        powers = [np.exp(scores[e] - scores[best[0]]) for e in best]
        for e, power in zip(best, powers):
            mail.setdefault(e, []).append((row, power / sum(powers)))
    out = np.zeros(x.shape)
    for e, letters in mail.items():
        answers = experts[e](np.array([x[row] for row, _ in letters]))
        for (row, weight), answer in zip(letters, answers):
            out[row] += weight * answer
    return out
