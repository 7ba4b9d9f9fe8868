"""From a server's log and a burst of requests: who runs, who waits, and who is refused."""

import json
import math
import re
from pathlib import Path
from typing import Any


def limit(name: str, text: str) -> float:
    found = re.search(rf"\b{name}=(\d+)", text)
    return int(found[1]) if found else math.inf


def solve(scenario: dict[str, Any]) -> dict[str, Any]:
    log = scenario["log"]
    # server_args is only what was asked for. This line is what the server settled on.
    settled = next(line for line in log.splitlines() if "max_total_num_tokens=" in line)
    kv_tokens = limit("max_total_num_tokens", settled)
    slots = limit("max_running_requests", settled)
    longest = min(limit("context_len", settled), kv_tokens)
    queue_limit = limit("max_queued_requests", log)

    running: list[int] = []
    waiting: list[int] = []
    refused: list[int] = []
    used, binds = 0, "nothing"
    for index, length in enumerate(scenario["lengths"]):
        if length > longest:
            refused.append(index)
        elif not waiting and len(running) < slots and used + length <= kv_tokens:
            running.append(index)
            used += length
        else:
            if binds == "nothing":
                binds = "running" if len(running) == slots else "kv"
            (waiting if len(waiting) < queue_limit else refused).append(index)
    return {"running": running, "waiting": waiting, "refused": refused, "binds": binds}


if __name__ == "__main__":
    here = Path(__file__).parent
    scenarios = json.loads((here / "scenarios.json").read_bytes())
    results = {name: solve(scenario) for name, scenario in scenarios.items()}
    (here / "results.json").write_text(json.dumps(results))
    for name, result in results.items():
        print(name, result)
