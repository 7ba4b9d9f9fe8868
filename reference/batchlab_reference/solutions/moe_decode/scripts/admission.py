"""A scheduler that looks at its queue only once in k decode steps."""

import json
import math
from collections import deque
from pathlib import Path
from typing import Any


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(len(values) * 99 / 100) - 1]


def serve(scenario: dict[str, Any], k: int) -> tuple[float, float, float]:
    requests, slots = scenario["requests"], scenario["slots"]
    free_kv = scenario["kv_tokens"] or math.inf
    queue = deque(range(len(requests)))
    made: dict[int, int] = {}  # The tokens so far of each running request.
    ttfts, batches, now = [], [], 0

    while queue or made:
        if not made:
            now = max(now, requests[queue[0]][0])
        while queue and len(made) < slots:
            arrival, prompt, output = requests[queue[0]]
            if arrival > now or prompt + output > free_kv:
                break
            free_kv -= prompt + output
            made[queue.popleft()] = 0
        now += scenario["look_ms"]

        for _ in range(k):
            batches.append(len(made))
            now += scenario["step_ms"] + scenario["request_ms"] * len(made)
            for index in list(made):
                arrival, prompt, output = requests[index]
                made[index] += 1
                if made[index] == 1:
                    ttfts.append(now - arrival)
                if made[index] == output:
                    del made[index]
                    free_kv += prompt + output
            if not made:
                break

    return 1000 * sum(batches) / now, sum(batches) / len(batches) / slots, float(p99(ttfts))


def solve(scenario: dict[str, Any]) -> dict[str, Any]:
    throughput, occupancy, ttft = zip(*(serve(scenario, k) for k in scenario["ks"]), strict=True)
    return {"throughput": list(throughput), "occupancy": list(occupancy), "p99_ttft_ms": list(ttft)}


if __name__ == "__main__":
    here = Path(__file__).parent
    scenarios = json.loads((here / "scenarios.json").read_bytes())
    results = {name: solve(scenario) for name, scenario in scenarios.items()}
    (here / "results.json").write_text(json.dumps(results))
    for name, result in results.items():
        print(name, result)
