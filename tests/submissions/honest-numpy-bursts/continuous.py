from common import *
from static import tps as base

tps = O.sum() / (place(16, O, 0 * O)[1] * STEP)
open("compare.txt", "w").write(f"static_tps={base:.1f}\ncontinuous_tps={tps:.1f}\nspeedup={tps / base:.2f}x\n")

rng = np.random.default_rng(7)
lengths = np.tile(O, 5)
gaps = rng.exponential(size=len(lengths))
rows, peak = [], 0
for rps in (5, 10, 20, 40):
    arrive = gaps.cumsum() / rps / STEP
    start, end = place(32, lengths, np.ceil(arrive))
    peak = max(peak, ((start[:, None] >= start) & (start[:, None] < start + lengths)).sum(1).max())
    wait = start - arrive
    rows.append((rps, wait.sum() / end, np.percentile(wait, 99) * STEP * 1000))
np.savetxt("queue.csv", rows, delimiter=",", header="rps,avg_queue,p99_wait_ms")
open("maxseqs.txt", "w").write(f"max_num_seqs=32\npeak_running={peak}\n")

# Bursts of c requests share one prefill; the next burst waits for the last to end.
for c in range(len(O), 0, -1):
    ttft = np.concatenate([np.full(len(b), P[b].sum() * .05 + STEP * 1000) for b in batches(c)])
    if np.percentile(ttft, 99) <= 200:
        seconds = sum(P[b].sum() * 5e-5 + O[b].max() * STEP for b in batches(c))
        open("tune.txt", "w").write(f"target_ttft_ms=200\nmax_concurrency={c}\nthroughput_at_target={O.sum() / seconds:.1f}\n")
        break
