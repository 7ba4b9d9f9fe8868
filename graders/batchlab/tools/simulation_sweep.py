"""A sweep's runs as a table, and whether a file is one of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from batchlab.core.text import columns
from batchlab.kit.measurements.sweep_files import load_of, shown
from batchlab.tools.simulation_files import is_result
from batchlab_reference.errors import InputError
from batchlab_reference.formats.simulated_results import read_point
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.sweep import Point

FIGURES = {
    "median_ttft_ms": "median TTFT, ms",
    "median_tpot_ms": "median TPOT, ms",
    "p99_itl_ms": "p99 ITL, ms",
    "output_throughput": "output tok/s",
}


def is_result_of(point: Point, data: bytes) -> bool:
    """One that was made under earlier rules counts too."""
    try:
        saved = read_point(Source.of(data, "result.json"), most_steps=point.most_steps)
    except InputError:
        return False
    return is_result(data) and saved is not None and saved._replace(vllm=point.vllm) == point


def table(runs: Mapping[Point, Mapping[str, Any]], varied: Sequence[str]) -> Iterator[str]:
    """One row for each point, with the median over its seeds, and their range."""
    points: dict[Point, list[Mapping[str, Any]]] = defaultdict(list)
    for point, document in runs.items():
        points[point._replace(seed=0)].append(document)
    load = load_of(next(iter(points)))[0]
    rows = [[load, *(key.replace("_", "-") for key in varied), *FIGURES.values()]]
    for point, documents in points.items():
        settings = (shown(getattr(point.settings, key)) for key in varied)
        spreads = (spread([document[key] for document in documents]) for key in FIGURES)
        rows.append([load_of(point)[1], *settings, *spreads])
    yield from columns(rows)
    if refused := sum(document["failed"] for document in runs.values()):
        yield f"Warning: the queue refused {refused:,} requests, which are in no figure."


def spread(figures: list[float | None]) -> str:
    if not (values := [figure for figure in figures if figure is not None]):
        return "-"
    middle = median(values)
    style = ",.0f" if middle >= 100 else ".1f" if middle >= 10 else ".2f"
    extent = f" ({min(values):{style}}-{max(values):{style}})" if len(values) > 1 else ""
    return f"{middle:{style}}{extent}"
