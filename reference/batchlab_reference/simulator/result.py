"""A simulation as vLLM's serving benchmark would have saved it."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.metrics import Metrics
from batchlab_reference.simulator.settings import VLLM_VERSION, Settings
from batchlab_reference.simulator.stepping import Outcome
from batchlab_reference.simulator.watchers import TokenTimes

FORMAT = 1
BACKEND = "batchlab-simulator"
SERVED_MODEL = "batchlab-simulated"
"""The one model of `batchlab serve`. By this name, any client's results say what they are."""
MOST_DETAILED_TOKENS = 10_000_000


def engine_inputs(settings: Settings, cost: StepCost) -> dict[str, Any]:
    costs = cost._asdict() | {"experts": cost.experts and cost.experts._asdict()}
    return {"vllm": VLLM_VERSION, "settings": settings._asdict(), "profile": costs}


def document(
    outcome: Outcome, metrics: Metrics, inputs: Mapping[str, Any], tokens: TokenTimes | None = None
) -> dict[str, Any]:
    """`batchlab` holds all that shaped the run. `tokens` adds the detail of `--save-detailed`."""
    timings = outcome.timings
    replies = list(timings.replies())
    prompts = [request.prompt_tokens for request in timings.requests]
    served = sum(n for n, reply in zip(prompts, replies, strict=True) if reply)
    result = {
        "backend": BACKEND,
        "batchlab": {"format": FORMAT, **inputs},
        "engine": {
            "steps": outcome.steps,
            "eager_steps": outcome.eager_steps,
            "preemptions": outcome.preemptions,
            "peak_running": outcome.peak_running,
            "peak_waiting": outcome.peak_waiting,
        },
        **metrics.as_vllm(len(replies), served, inputs["rate"] or math.inf, inputs["clients"]),
    }
    if tokens is None:
        return result
    return result | {
        "input_lens": prompts,
        "output_lens": [reply.output_tokens if reply else 0 for reply in replies],
        "ttfts": [reply.ttft_ms / 1000 if reply else 0 for reply in replies],
        "itls": [
            [round((later - earlier) / 1000, 9) for earlier, later in pairwise(times)]
            for times in map(tokens.times_ms.__getitem__, range(len(replies)))
        ],
        "start_times": [arrival_ms / 1000 for arrival_ms in timings.arrival_ms],
        "errors": ["" if reply else "refused: the queue is full" for reply in replies],
    }
