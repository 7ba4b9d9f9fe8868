"""A sweep's runs as files, as manifest entries and as a table."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from batchlab.reports.simulation_files import is_result
from batchlab.reports.simulation_tables import columns
from batchlab.submission.manifest import Entry
from batchlab_reference.simulator import result
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point

FIGURES = {
    "median_ttft_ms": "median TTFT, ms",
    "median_tpot_ms": "median TPOT, ms",
    "p99_itl_ms": "p99 ITL, ms",
    "output_throughput": "output tok/s",
}


def file_name(point: Point) -> str:
    """It follows from the point alone, so a run that is made again replaces itself."""
    usual = Settings()._asdict()
    parts = [
        f"{key.replace('_', '-')}-{_shown(value)}"
        for key, value in point.settings._asdict().items()
        if value != usual[key] and key != "max_num_batched_tokens"
    ]
    budget = f"budget-{point.settings.max_num_batched_tokens}"
    return "_".join([budget, *parts, "-".join(_load(point)), f"seed-{point.seed}"]) + ".json"


def entry(point: Point) -> Entry:
    settings = {key: value for key, value in point.settings._asdict().items() if value is not None}
    rate = None if point.concurrency else point.rate
    return Entry(file_name(point), point.seed, rate, point.concurrency, settings, "simulator")


def is_result_of(point: Point, data: bytes) -> bool:
    inputs = {"format": result.FORMAT, **point.inputs()}
    try:
        return is_result(data) and json.loads(data).get("batchlab") == inputs
    except (ValueError, RecursionError):
        return False


def table(runs: Mapping[Point, Mapping[str, Any]], varied: Sequence[str]) -> Iterator[str]:
    """A row a point: the median over its seeds, and their range."""
    points: dict[Point, list[Mapping[str, Any]]] = defaultdict(list)
    for point, document in runs.items():
        points[point._replace(seed=0)].append(document)
    load = _load(next(iter(points)))[0]
    rows = [[load, *(key.replace("_", "-") for key in varied), *FIGURES.values()]]
    for point, documents in points.items():
        settings = (_shown(getattr(point.settings, key)) for key in varied)
        spreads = (_spread([document[key] for document in documents]) for key in FIGURES)
        rows.append([_load(point)[1], *settings, *spreads])
    yield from columns(rows)
    if refused := sum(document["failed"] for document in runs.values()):
        yield f"Warning: the queue refused {refused:,} requests, which are in no figure."


def _load(point: Point) -> tuple[str, str]:
    if point.concurrency:
        return "concurrency", str(point.concurrency)
    return "rate", repr(float(point.rate)).removesuffix(".0")


def _shown(value: object) -> str:
    return str(value).lower()


def _spread(figures: list[float | None]) -> str:
    if not (values := [figure for figure in figures if figure is not None]):
        return "-"
    middle = median(values)
    style = ",.0f" if middle >= 100 else ".1f" if middle >= 10 else ".2f"
    extent = f" ({min(values):{style}}-{max(values):{style}})" if len(values) > 1 else ""
    return f"{middle:{style}}{extent}"
