"""The inputs that a sweep's result records, read back so that the run can be repeated."""

import math
from typing import Annotated

from msgspec import Meta

from batchlab_reference.formats.records import typed, whole
from batchlab_reference.formats.results import Fields
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator import result
from batchlab_reference.simulator.cost import Experts, StepCost
from batchlab_reference.simulator.requests import MAX_TOKENS
from batchlab_reference.simulator.settings import BOUNDS, VLLM_VERSION, Settings
from batchlab_reference.simulator.sweep import Point

MOST_STEPS = 2_000_000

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
