"""A cache of experts in three tiers, VRAM, host memory and disk, with a CPU lane."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

TOTALS = ("vram_hits", "host_hits", "disk_reads", "uploads", "on_gpu", "on_cpu")


def solve(scenario: dict[str, Any]) -> dict[str, Any]:
    totals = dict.fromkeys(TOTALS, 0)
    uses: Counter[int] = Counter()
    vram: set[int] = set()
    host: set[int] = set()

    def put(expert: int, tier: set[int], capacity: int) -> None:
        if len(tier) == capacity:
            tier.remove(min(tier, key=lambda held: (uses[held], held)))
        tier.add(expert)

    def read_from_disk(expert: int) -> None:
        totals["disk_reads"] += 1
        put(expert, host, scenario["host"])

    for step in scenario["steps"]:
        for expert in step["prefetch"]:
            if expert not in host:
                read_from_disk(expert)
        for expert in step["experts"]:
            uses[expert] += 1
            in_vram, in_host = expert in vram, expert in host
            if in_vram:
                totals["vram_hits"] += 1
            elif in_host:
                totals["host_hits"] += 1
            else:
                read_from_disk(expert)

            # One decision for each expert, so that none is computed twice or not at all.
            lane = scenario["lane"]
            if in_host and (lane == "steal" or (lane == "no-steal" and not in_vram)):
                totals["on_cpu"] += 1
                continue
            if not in_vram:
                totals["uploads"] += 1
                put(expert, vram, scenario["vram"])
            totals["on_gpu"] += 1
    return totals


if __name__ == "__main__":
    here = Path(__file__).parent
    scenarios = json.loads((here / "scenarios.json").read_bytes())
    results = {name: solve(scenario) for name, scenario in scenarios.items()}
    (here / "results.json").write_text(json.dumps(results))
    for name, result in results.items():
        print(name, result)
