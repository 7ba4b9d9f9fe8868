"""Step 8: fix the latency target first, then take all the concurrency that it allows."""

from collections import Counter

from continuous import serve
from lab import PREFILL_MS_PER_TOKEN, STEP_MS, load_requests, p99, save, tokens_per_second

TARGET_TTFT_MS = 200

requests = load_requests()
best, best_throughput = 0, 0.0
for clients in range(1, len(requests) + 1):
    # Each client sends its next request when its last one ends, so it acts as one slot.
    trace = serve(requests, clients)
    # Prompts that are admitted together are prefilled together, and each waits for them all.
    admitted: Counter[int] = Counter()
    for step, request in zip(trace.admitted_at, requests, strict=True):
        admitted[step] += request.prompt_tokens
    ttfts = [STEP_MS + admitted[step] * PREFILL_MS_PER_TOKEN for step in trace.admitted_at]
    if p99(ttfts) <= TARGET_TTFT_MS:
        elapsed_ms = trace.steps * STEP_MS + admitted.total() * PREFILL_MS_PER_TOKEN
        best, best_throughput = clients, tokens_per_second(requests, elapsed_ms)
save(
    "tune.txt",
    f"target_ttft_ms={TARGET_TTFT_MS} max_concurrency={best} "
    f"throughput_at_target={best_throughput:.2f}",
)
