"""The files of a simulation: its requests as CSV, and a result as vLLM's benchmark saves one."""

import json
import re

from batchlab_reference.simulator.result import BACKEND
from batchlab_reference.simulator.timings import Timings

CSV_HEADER = b"arrival_ms,prompt_tokens,output_tokens,ttft_ms,e2e_ms\n"

_RESULT_START = json.dumps({"backend": BACKEND})[:-1].encode()


def requests_csv(timings: Timings) -> bytes:
    """A refused request has no times."""
    data = bytearray(CSV_HEADER)
    rows = zip(timings.requests, timings.arrival_ms, timings.replies(), strict=True)
    for (prompt_tokens, output_tokens), arrival_ms, reply in rows:
        times = f"{reply.ttft_ms:.3f},{reply.e2e_ms:.3f}" if reply else ","
        data += f"{arrival_ms:.3f},{prompt_tokens},{output_tokens},{times}\n".encode()
    return bytes(data)


def is_requests_csv(data: bytes) -> bool:
    """The decimals must match too, because a person may keep measurements under the same header."""
    row = rb"\d+\.\d{3},\d+,\d+,(?:\d+\.\d{3},\d+\.\d{3}|,)\n"
    return bool(re.fullmatch(CSV_HEADER + b"(?:" + row + b")++", data))


def is_result(data: bytes) -> bool:
    """It must be one line, because a real tool may have appended its own run."""
    return data.startswith(_RESULT_START) and data.count(b"\n") == 1
