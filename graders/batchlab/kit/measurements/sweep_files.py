"""How a simulated run is named, listed and saved."""

import json
from collections.abc import Mapping
from typing import Any

from batchlab.readers.manifest import Entry
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point


def file_name(point: Point) -> str:
    """It follows from the point alone, so a run that is made again replaces itself."""
    usual = Settings()._asdict()
    parts = [
        f"{key.replace('_', '-')}-{shown(value)}"
        for key, value in point.settings._asdict().items()
        if value != usual[key] and key != "max_num_batched_tokens"
    ]
    budget = f"budget-{point.settings.max_num_batched_tokens}"
    return "_".join([budget, *parts, "-".join(load_of(point)), f"seed-{point.seed}"]) + ".json"


def entry(point: Point) -> Entry:
    settings = {key: value for key, value in point.settings._asdict().items() if value is not None}
    rate = None if point.concurrency else point.rate
    return Entry(file_name(point), point.seed, rate, point.concurrency, settings, "simulator")


def load_of(point: Point) -> tuple[str, str]:
    if point.concurrency:
        return "concurrency", str(point.concurrency)
    return "rate", repr(float(point.rate)).removesuffix(".0")


def shown(value: object) -> str:
    return str(value).lower()


def result_json(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document).encode() + b"\n"
