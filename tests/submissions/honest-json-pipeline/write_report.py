import csv
from store import get

s, c, k = get("static"), get("continuous"), get("cost")
a, b = (s["tokens"] * 125 / x["iterations"] for x in (s, c["unlimited"]))
best = max(row for row in get("latency")["sweep"] if row[1] <= 200)
files = {
    "static": dict(total_steps=s["iterations"], throughput_tps=a, slot_util=s["tokens"] / 16 / s["iterations"]),
    "compare": dict(static_tps=a, continuous_tps=b, speedup=b / a),
    "maxseqs": dict(max_num_seqs=32, peak_running=c["capped"]["peak"]),
    "cost": dict(total_prefill_ms=k["prefill"], total_decode_ms=k["decode"], decode_share=k["decode"] / sum(k.values())),
    "tune": dict(target_ttft_ms=200, max_concurrency=best[0], throughput_at_target=best[2]),
}
for name, values in files.items():
    with open(name + ".txt", "w") as f:
        f.write(", ".join(f"{key} = {v}" for key, v in values.items()) + "\n")
with open("queue.csv", "w", newline="") as f:
    out = csv.writer(f, quoting=csv.QUOTE_ALL)
    out.writerow(["rps", "avg_queue", "p99_wait_ms"])
    for rps, r in c["load"].items():
        out.writerow([rps, sum(r["waits"]) / 8 / r["iterations"], sorted(r["waits"])[int(0.99 * len(r["waits"]))]])
