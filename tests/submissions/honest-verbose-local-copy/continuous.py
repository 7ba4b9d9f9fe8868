import static
from util import *


def run(slots, rps=0, trace=False):
    """Prompts are prefilled one after another, and decoding waits for them."""
    i = ms = k = peak = 0
    ends, waits, ttft = [], [], []
    while i < len(REQUESTS) or ends:
        began = ms
        while i < len(REQUESTS) and len(ends) < slots and (not rps or i * 1000 / rps <= began):
            waits.append(began - (i * 1000 / rps if rps else 0))
            ms += 0.05 * REQUESTS[i]["prompt_tokens"]
            ttft.append(ms - began + 8)
            ends.append(k + REQUESTS[i]["output_tokens"])
            i += 1
        k, ms, peak = k + 1, ms + 8, max(peak, len(ends))
        if trace:
            print(f"[t={ms:9.1f}] step={k} running={len(ends)} waiting={len(REQUESTS) - i}")
        if k in ends:
            ends = [e for e in ends if e > k]
    return dict(tps=TOKENS / ms * 1000, peak=peak, queue=sum(waits) / ms, wait=sorted(waits)[98], ttft=sorted(ttft)[98])


a, b = static.run()[1], run(32, trace=True)
write("compare.txt", f"static_tps={a:.2f} continuous_tps={b['tps']:.2f} speedup={b['tps'] / a:.2f}")
write("maxseqs.txt", f"max_num_seqs=32 peak_running={b['peak']}")
write("queue.csv", "rps,avg_queue,p99_wait_ms" + "".join("\n{},{queue:.2f},{wait:.1f}".format(r, **run(32, r)) for r in (5, 10, 20, 40)))
for c in range(1, 101):
    r = run(c)
    print(f"trying max_concurrency={c}: p99 {r['ttft']:.1f} ms")
    if r["ttft"] > 200:
        break
    best = f"max_concurrency={c} throughput_at_target={r['tps']:.2f}"
write("tune.txt", "target_ttft_ms=200 " + best)
