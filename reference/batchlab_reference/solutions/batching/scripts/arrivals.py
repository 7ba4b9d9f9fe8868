"""Step 6: once requests arrive faster than slots free up, the queue and the wait grow."""

from continuous import MAX_NUM_SEQS, serve
from lab import STEP_MS, load_requests, p99, save

requests = load_requests()
rows = ["rps,avg_queue,p99_wait_ms"]
for rps in (5, 10, 20, 40):
    arrivals_ms = [index * 1000 / rps for index in range(len(requests))]
    trace = serve(requests, MAX_NUM_SEQS, arrivals_ms)
    waits = [step * STEP_MS - at for step, at in zip(trace.admitted_at, arrivals_ms, strict=True)]
    # The queue is counted once an iteration, so a request adds one for each whole one it waits.
    avg_queue = sum(wait // STEP_MS for wait in waits) / trace.steps
    rows.append(f"{rps},{avg_queue:.3f},{p99(waits):.1f}")
save("queue.csv", "\n".join(rows))
