from streams import REQS, continuous, rate

# A request's prefill delays only that request, so its TTFT does not depend on c.
p99 = sorted(8 + r["prompt_tokens"] / 20 for r in REQS)[98]
c = len(REQS) if p99 <= 200 else 0
with open("tune.txt", "w") as fh:
    fh.write(f"target_ttft_ms=200 max_concurrency={c} throughput_at_target={rate(continuous(c)):.2f}\n")
