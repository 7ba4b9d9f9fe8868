"""The inputs that a sweep's result records, read back so that the run can be repeated."""

import math
from typing import Any

from batchlab_reference.formats.results import Fields
from batchlab_reference.formats.source import Source, is_number, shown
from batchlab_reference.simulator import result
from batchlab_reference.simulator.cost import Experts, StepCost
from batchlab_reference.simulator.requests import MAX_TOKENS
from batchlab_reference.simulator.settings import BOUNDS, Settings
from batchlab_reference.simulator.sweep import Point

MOST_STEPS = 2_000_000


def read_point(source: Source, most_steps: int = MOST_STEPS) -> Point | None:
    """None unless the file is a sweep's result. `run_point` takes whatever this returns.

    The file is anybody's, so a run that could take more than `most_steps` is refused.
    """
    record = Fields(source.first_record, source, None)
    if record.text("backend") != result.BACKEND:
        return None
    inputs = record.inside("batchlab")
    if inputs.count("format") != result.FORMAT:
        raise inputs.error("format", f"is not {result.FORMAT}, the one that this batchlab reads")
    if "requests" not in inputs.values:
        return None
    rate = inputs.number("rate")
    if rate is not None and rate < 1e-6:
        raise inputs.error("rate", "is too low")
    point = Point(
        _settings(inputs.inside("settings")),
        _cost(inputs.inside("profile")),
        _whole(inputs, "requests", 1),
        _range(inputs, "prompt_tokens"),
        _range(inputs, "output_tokens"),
        _whole(inputs, "seed", 0),
        rate or math.inf,
        None if inputs.values.get("clients") is None else _whole(inputs, "clients", 1),
    )
    if not point.fits:
        raise inputs.error("settings.kv_tokens", "is too small for the longest request")
    if point.most_steps > most_steps:
        raise source.error(
            f"this run is too long to repeat: it may take over {most_steps:,} steps."
        )
    return point


def _whole(fields: Fields, key: str, least: int, most: int = 10**15) -> int:
    value = fields.values.get(key)
    if type(value) is not int or not least <= value <= most:
        raise fields.error(key, f"is {shown(value)}, not a whole number from {least} to {most:,}")
    return value


def _range(fields: Fields, key: str) -> tuple[int, int]:
    match fields.items(key):
        case [int(least), int(most)] if 1 <= least <= most <= MAX_TOKENS:
            return least, most
    raise fields.error(key, "is not the least and the most tokens")


def _settings(fields: Fields) -> Settings:
    values: dict[str, Any] = {}
    for key, default in Settings()._asdict().items():
        value = values[key] = fields.values.get(key, default)
        if key not in BOUNDS and not isinstance(value, bool):
            raise fields.error(key, "is neither true nor false")
        if key in BOUNDS and value is not default:
            _whole(fields, key, *BOUNDS[key])
    return Settings(**values)


def _cost(fields: Fields) -> StepCost:
    def ms(inside: Fields, key: str) -> float:
        value: float = inside.values.get(key, 0)
        if not is_number(value) or not 0 <= value <= 1e7:
            raise inside.error(key, f"is {shown(value)}, which is not a time in milliseconds")
        return value

    experts, mixture = None, fields.inside("experts")
    if mixture.values:
        total = _whole(mixture, "total", 1, 10**6)
        experts = Experts(total, _whole(mixture, "active", 1, total), ms(mixture, "ms_per_expert"))
    times: dict[str, Any] = {key: ms(fields, key) for key in StepCost._fields if key != "experts"}
    cost = StepCost(**times, experts=experts)
    if cost.is_instant:
        raise fields.error("step_ms", "is too small: a step would take under a microsecond")
    return cost
