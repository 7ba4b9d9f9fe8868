"""The simulator's own files: the CSV of its requests, and the inputs that a result records."""

import json
import math
import re
from typing import Annotated

from msgspec import Meta

from batchlab_reference.errors import InputError
from batchlab_reference.formats.records import Fields, typed, whole
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator import result
from batchlab_reference.simulator.cost import Experts, StepCost
from batchlab_reference.simulator.requests import MAX_TOKENS
from batchlab_reference.simulator.settings import BOUNDS, VLLM_VERSION, Settings
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.simulator.timings import Timings

MOST_STEPS = 2_000_000
CSV_HEADER = b"arrival_ms,prompt_tokens,output_tokens,ttft_ms,e2e_ms\n"

_RESULT_START = json.dumps({"backend": result.BACKEND})[:-1].encode()
_Milliseconds = Annotated[float, Meta(ge=0, le=1e7)]
_Rate = Annotated[float, Meta(ge=1e-6, lt=1e30)]


def read_point(source: Source, most_steps: int = MOST_STEPS) -> Point | None:
    """None unless the file is a sweep's result. `run_point` takes whatever this returns.

    The file is untrusted, so a run that could take more than `most_steps` is refused.
    """
    record = Fields(source.first_record, source, None)
    if record.text("backend") != result.BACKEND:
        return None
    inputs = record.inside("batchlab")
    if inputs.count("format") != result.FORMAT:
        raise inputs.error("format", f"is not {result.FORMAT}, the one that this batchlab reads")
    if "requests" not in inputs.values:
        return None
    if inputs.values.get("vllm") not in (None, VLLM_VERSION):
        cause = f"is not {VLLM_VERSION}, whose rules this batchlab follows. Upgrade batchlab"
        raise inputs.error("vllm", cause)
    point = Point(
        _settings(inputs.inside("settings")),
        _cost(inputs.inside("profile")),
        typed(inputs, "requests", whole(1)),
        _range(inputs, "prompt_tokens"),
        _range(inputs, "output_tokens"),
        typed(inputs, "seed", whole(0)),
        typed(inputs, "rate", _Rate, math.inf),
        typed(inputs, "clients", whole(1), None),
        inputs.values.get("vllm"),
    )
    if not point.fits:
        raise inputs.error("settings.kv_tokens", "is too small for the longest request")
    if point.most_steps > most_steps:
        raise source.error(
            f"this run is too long to repeat: it may take over {most_steps:,} steps."
        )
    return point


def _range(fields: Fields, key: str) -> tuple[int, int]:
    match fields.items(key):
        case [int(least), int(most)] if 1 <= least <= most <= MAX_TOKENS:
            return least, most
    raise fields.error(key, "is not the least and the most tokens")


def _settings(fields: Fields) -> Settings:
    return Settings._make(
        typed(fields, key, whole(*BOUNDS[key]) if key in BOUNDS else bool, default)
        for key, default in Settings._field_defaults.items()
    )


def _cost(fields: Fields) -> StepCost:
    experts, mixture = None, fields.inside("experts")
    if mixture.values:
        total = typed(mixture, "total", whole(1, 10**6))
        active = typed(mixture, "active", whole(1, total))
        experts = Experts(total, active, typed(mixture, "ms_per_expert", _Milliseconds, 0))
    times = {key: typed(fields, key, _Milliseconds, 0) for key in StepCost._fields if "_ms" in key}
    cost = StepCost(**times, experts=experts)
    if cost.is_instant:
        raise fields.error("step_ms", "is too small: a step would take under a microsecond")
    return cost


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


def is_result_of(point: Point, data: bytes) -> bool:
    """Whichever version of the rules it names."""
    try:
        saved = read_point(Source.of(data, "result.json"), most_steps=point.most_steps)
    except InputError:
        return False
    return is_result(data) and saved is not None and saved._replace(vllm=point.vllm) == point


def is_result(data: bytes) -> bool:
    """It must be one line, because a real tool may have appended its own run."""
    return data.startswith(_RESULT_START) and data.count(b"\n") == 1
