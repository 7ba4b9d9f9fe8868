import subprocess
import sys
from client import sim

for script in "static.py", "continuous.py", "cost.py":
    subprocess.run([sys.executable, script], cwd="/root/lb2", check=True)
rates = [5, 10, 20, 40]
rows = sim(*({"slots": 32, "rps": r} for r in rates))
print(f"max_num_seqs: 32\npeak_running: {rows[1]['peak']}", file=open("maxseqs.txt", "w"))
with open("queue.csv", "w") as f:
    f.write("rps, avg_queue, p99_wait_ms\n")
    f.writelines(f"{rps}, {r['queue']:.2f}, {r['wait']:.0f}\n" for rps, r in zip(rates, rows))
sweep = sim(*({"slots": 32, "clients": c} for c in range(1, 33)))
c, r = [(c, r) for c, r in enumerate(sweep, 1) if r["ttft"] <= 200][-1]
print(f"target_ttft_ms: 200ms\nmax_concurrency: {c}\nthroughput_at_target: {r['tps']:.1f}", file=open("tune.txt", "w"))
