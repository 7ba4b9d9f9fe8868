import heapq
import random
from streams import REQS

random.seed(3)


def waits(rps, n=2000):
    now, free = 0, [0] * 32
    for r in random.choices(REQS, k=n):
        now += random.expovariate(rps)
        start = max(now, free[0])
        heapq.heapreplace(free, start + 0.008 * r["output_tokens"])
        yield start - now, max(free)


with open("queue.csv", "w") as fh:
    fh.write("rps,avg_queue,p99_wait_ms\n")
    for rps in (5, 10, 20, 40):
        w, ends = zip(*waits(rps))
        fh.write(f"{rps},{sum(w) / ends[-1]:.2f},{sorted(w)[round(.99 * (len(w) - 1))]:.2f}\n")
