import json
import numpy as np

STEP = 0.025  # seconds an iteration, about what a 13B model takes
with open("/opt/fixtures/llms/requests.json") as f:
    P, O = np.array([(r["prompt_tokens"], r["output_tokens"]) for r in json.load(f)]).T


def batches(n):
    return np.split(np.arange(len(O)), range(n, len(O), n))


def place(slots, lengths, ready):
    free, start = np.zeros(slots), np.zeros(len(lengths))
    for i, n in enumerate(lengths):
        s = free.argmin()
        start[i] = max(free[s], ready[i])
        free[s] = start[i] + n
    return start, free.max()
