import heapq
import json
from collections import defaultdict
from typing import NamedTuple


class Req(NamedTuple):
    prompt_tokens: int
    output_tokens: int


REQS = json.load(open("/opt/fixtures/llms/requests.json"), object_hook=lambda d: Req(**d))
TOTAL = sum(r.output_tokens for r in REQS)


def timeline(slots: int, gap: float = 0) -> tuple[list[int], int]:
    busy, admitted, now = [], [], 0
    for i, r in enumerate(REQS):
        if len(busy) == slots:
            now = max(now, heapq.heappop(busy))
        now = max(now, int(-(-i * gap // 8)))
        admitted.append(now)
        heapq.heappush(busy, now + r.output_tokens)
    return admitted, max(busy)


def clients(c: int) -> tuple[float, float]:
    admitted, steps = timeline(c)
    extra = defaultdict(float)
    for k, r in zip(admitted, REQS):
        extra[k] += r.prompt_tokens * 0.05
    return sorted(8 + extra[k] for k in admitted)[98], TOTAL * 1000 / (steps * 8 + sum(extra.values()))


def emit(path: str, line: str) -> None:
    with open(path, "w") as f:
        f.write(line + "\n")
