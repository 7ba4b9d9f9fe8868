"""What every step shares: the input, the two costs, and where results go."""

import json
import math
from pathlib import Path
from typing import NamedTuple

STEP_MS = 8.0
PREFILL_MS_PER_TOKEN = 0.05


class Request(NamedTuple):
    prompt_tokens: int
    output_tokens: int


def load_requests() -> list[Request]:
    rows = json.loads(Path("/opt/fixtures/llms/requests.json").read_bytes())
    return [Request(row["prompt_tokens"], row["output_tokens"]) for row in rows]


def tokens_per_second(requests: list[Request], elapsed_ms: float) -> float:
    return sum(request.output_tokens for request in requests) / (elapsed_ms / 1000)


def p99(values: list[float]) -> float:
    """By nearest rank: the smallest sample that 99% of the samples do not exceed."""
    return sorted(values)[math.ceil(99 * len(values) / 100) - 1]


def save(name: str, text: str) -> None:
    Path("/root/lb2", name).write_text(text + "\n")
    print(text)
