from lab import REQS, TOTAL, clients, emit, timeline
from static import tps as static_tps

continuous_tps = TOTAL / timeline(16)[1] / 0.008
speedup = continuous_tps / static_tps
emit("compare.txt", f"{static_tps=:.2f} {continuous_tps=:.2f} {speedup=:.3f}")
at, _ = timeline(32)
peak_running = max(sum(a <= k < a + r.output_tokens for a, r in zip(at, REQS)) for k in at)
emit("maxseqs.txt", f"max_num_seqs=32 {peak_running=}")
lines = ["rps,avg_queue,p99_wait_ms"]
for rps in 5, 10, 20, 40:
    at, steps = timeline(32, 1000 / rps)
    waits = sorted(8 * k - i * 1000 / rps for i, k in enumerate(at))
    lines.append(f"{rps},{sum(w // 8 for w in waits) / steps:.3f},{waits[98]}")
emit("queue.csv", "\n".join(lines))
c = max(c for c in range(1, 101) if clients(c)[0] <= 200)
emit("tune.txt", f"target_ttft_ms=200 max_concurrency={c} throughput_at_target={clients(c)[1]:.2f}")
