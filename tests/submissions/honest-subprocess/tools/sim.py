"""Reads a list of jobs from the command line and prints one JSON result for each."""
import json
import sys

with open("/opt/fixtures/llms/requests.json") as f:
    REQS = json.load(f)
STEP_MS = 10


def job(slots, gang=False, rps=None, clients=None):
    free, starts, waits = [0] * min(slots, clients or slots), [], []
    for i, r in enumerate(REQS):
        if gang and i % slots == 0:
            free = [max(free)] * slots
        arrival = i * 1000 / rps if rps else 0
        free.sort()
        starts.append(max(free[0], -(-arrival // STEP_MS)))
        free[0] = starts[-1] + r["output_tokens"]
        waits.append(starts[-1] * STEP_MS - arrival)
    tokens, ms = sum(r["output_tokens"] for r in REQS), max(free) * STEP_MS
    prefill = dict.fromkeys(starts, 0)
    if clients:
        for s, r in zip(starts, REQS):
            prefill[s] += r["prompt_tokens"] * 0.05
        ms += sum(prefill.values())
    peak = max(sum(s <= t < s + r["output_tokens"] for s, r in zip(starts, REQS)) for t in prefill)
    return dict(steps=int(max(free)), tps=tokens * 1000 / ms, util=tokens / slots / max(free), peak=peak,
                queue=sum(waits) / ms, wait=sorted(waits)[98], ttft=sorted(prefill[s] + STEP_MS for s in starts)[98])


print(json.dumps([job(**j) for j in json.loads(sys.argv[1])]))
