import json
from statistics import quantiles

rs = json.load(open("/opt/fixtures/llms/requests.json"))
print("load  in queue  99th pct wait")
for rate in 5, 10, 20, 40:
    free, waits = [0] * 32, []
    for i, r in enumerate(rs):
        at = i // 10 * 10_000 / rate  # ten arrive together
        free.sort()
        waits.append(max(0, free[0] - at))
        free[0] = at + waits[-1] + 8 * r["output_tokens"]
    print(f"{rate:4}{sum(waits) / max(free):10.2f}{quantiles(waits, n=100, method='inclusive')[98]:15.0f}")

print("\nclients  99th pct TTFT   tok/s")
for c in range(8, 25):
    todo, live, ttft, t = rs[::-1], [], [], 0
    while todo or live:
        new = [todo.pop() for _ in range(min(c - len(live), len(todo)))]
        extra = .05 * sum(r["prompt_tokens"] for r in new)
        ttft += [8 + extra] * len(new)
        live += [r["output_tokens"] for r in new]
        n = min(live)
        t += extra + 8 * n
        live = [x - n for x in live if x > n]
    print(f"{c:7}{sorted(ttft)[98]:15.1f}{sum(r['output_tokens'] for r in rs) / t * 1000:8.0f}")
