"""The files of a simulation: its requests as CSV, and a result as vLLM's benchmark saves one."""

import json
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from batchlab_reference.formats.serving_results import SIMULATOR_BACKEND
from batchlab_reference.simulator.metrics import Metrics
from batchlab_reference.simulator.timings import Timings
from batchlab_reference.simulator.watchers import TokenTimes

RESULT_FORMAT = 1
CSV_HEADER = b"arrival_ms,prompt_tokens,output_tokens,ttft_ms,e2e_ms\n"
PLOT_MARK = "batchlab simulate"

_RESULT_START = json.dumps({"backend": SIMULATOR_BACKEND})[:-1].encode()


def requests_csv(timings: Timings) -> bytes:
    """A refused request has no times."""
    data = bytearray(CSV_HEADER)
    rows = zip(timings.requests, timings.arrival_ms, timings.replies(), strict=True)
    for (prompt_tokens, output_tokens), arrival_ms, reply in rows:
        times = f"{reply.ttft_ms:.3f},{reply.e2e_ms:.3f}" if reply else ","
        data += f"{arrival_ms:.3f},{prompt_tokens},{output_tokens},{times}\n".encode()
    return bytes(data)


def vllm_result(
    timings: Timings, metrics: Metrics, tokens: TokenTimes, inputs: Mapping[str, Any]
) -> bytes:
    """With the detail of `--save-detailed`, and under `batchlab` all that shaped the run."""
    replies = list(timings.replies())
    prompts = [request.prompt_tokens for request in timings.requests]
    result = {
        "backend": SIMULATOR_BACKEND,
        "batchlab": {"format": RESULT_FORMAT, **inputs},
        "num_prompts": len(replies),
        "request_rate": inputs["rate"] or "inf",
        "max_concurrency": inputs["clients"],
        "duration": metrics.duration_s,
        "completed": metrics.completed,
        "failed": replies.count(None),
        "total_input_tokens": sum(n for n, reply in zip(prompts, replies, strict=True) if reply),
        "total_output_tokens": metrics.output_tokens,
        "request_throughput": metrics.request_rps,
        "request_goodput": metrics.goodput_rps,
        "output_throughput": metrics.output_tps,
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
    for name, latency in zip(
        ("ttft", "tpot", "itl", "e2el"), metrics.latencies.values(), strict=True
    ):
        for statistic, value in latency._asdict().items():
            result[f"{statistic.replace('p50', 'median')}_{name}_ms"] = value
    return json.dumps(result).encode() + b"\n"


def is_requests_csv(data: bytes) -> bool:
    """Down to the decimals, because a person may keep measurements under the same header."""
    row = rb"\d+\.\d{3},\d+,\d+,(?:\d+\.\d{3},\d+\.\d{3}|,)\n"
    return bool(re.fullmatch(CSV_HEADER + b"(?:" + row + b")++", data))


def is_result(data: bytes) -> bool:
    """One line only: a real tool may have appended its own run."""
    return data.startswith(_RESULT_START) and data.count(b"\n") == 1


def is_plot(data: bytes) -> bool:
    return PLOT_MARK.encode() in data
