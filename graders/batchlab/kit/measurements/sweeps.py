"""A sweep that a candidate hands in: a manifest, and the result files that it lists."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from batchlab.core.rules import Failed
from batchlab.core.work import Submission
from batchlab.kit.measurements.verdicts import Comparison
from batchlab.kit.questions import Miss
from batchlab.readers import manifest
from batchlab.readers.manifest import Entry as Entry
from batchlab_reference.errors import InputError
from batchlab_reference.formats.recognition import read_source
from batchlab_reference.formats.results import Benchmark, BenchmarkRun
from batchlab_reference.formats.simulated_results import read_point
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.solutions.comparison import CLOCK_TOLERANCE, clock_moved

K = TypeVar("K", bound=Hashable)

MOST_RUNS = 500
TTFT, TPOT, ITL, THROUGHPUT = "median TTFT", "median TPOT", "p99 ITL", "output throughput"


class Trial(NamedTuple):
    name: str
    entry: Entry
    run: BenchmarkRun
    tool: str
    point: Point | None
    """All that is needed to simulate it again, if it was simulated."""

    def figure(self, metric: str) -> float:
        for found in filter(None, (self.run.saved, self.run.recomputed)):
            figures = (found.ttft_ms.p50, found.tpot_ms.p50, found.itl_ms.p99, found.output_tps)
            if value := dict(zip((TTFT, TPOT, ITL, THROUGHPUT), figures, strict=True))[metric]:
                return value
        raise Failed(f"{self.name}: this run has no {metric}, or it is 0.", "missing-figure")


class Sweep(NamedTuple):
    name: str
    """The manifest's path."""
    trials: tuple[Trial, ...]

    def failure(self, cause: str, mistake: str) -> Failed:
        return Failed(f"{self.name}: {cause}", mistake)

    def by(self, key: Callable[[Trial], K]) -> dict[K, list[Trial]]:
        groups = defaultdict(list)
        for trial in self.trials:
            groups[key(trial)].append(trial)
        return dict(groups)


def read_sweep(work: Submission[Any], folder: str, *taken: str) -> Sweep:
    """The sweep in `folder`, or else the only one outside the folders that are `taken`."""
    usual = f"{folder}/{manifest.NAME}"
    elsewhere = [
        path
        for path in work.files
        if posixpath.basename(path).lower() in (manifest.NAME, "manifest.yml")
        and posixpath.dirname(path).lower() not in taken
    ]
    name = work.find(usual) or (elsewhere[0] if len(elsewhere) == 1 else usual)
    entries = manifest.parse(work.read(name, "case.md has the command that makes it."), name)
    if not 0 < len(entries) <= MOST_RUNS:
        raise InputError(name, f"it lists {len(entries)} runs. List from 1 to {MOST_RUNS}.")
    return Sweep(name, tuple(_trial(work, name, entry) for entry in entries))


def compare(
    load: float, place: str, before: Sequence[Trial], after: Sequence[Trial], metric: str
) -> Comparison:
    figures = ([trial.figure(metric) for trial in side] for side in (before, after))
    first = {trial.entry.seed: trial.figure(metric) for trial in before}
    changes = [t.figure(metric) - first[t.entry.seed] for t in after if t.entry.seed in first]
    flaw = clock_flaw([*before, *after])
    return Comparison(load, place, next(figures), next(figures), flaw, changes)


def clock_flaw(trials: Sequence[Trial], tolerance: float = CLOCK_TOLERANCE) -> Miss | None:
    clocks = [trial.entry.clock_mhz for trial in trials if trial.entry.clock_mhz]
    if not clock_moved(clocks, tolerance):
        return None
    moved = f"the clock moved from {min(clocks):,.0f} to {max(clocks):,.0f} MHz between the runs"
    return Miss(f"{moved}, so they confirm nothing.", "clock-moved")


def _trial(work: Submission[Any], listed_in: str, entry: Entry) -> Trial:
    name = posixpath.join(posixpath.dirname(listed_in), entry.file)
    found, point = work.once(_read_result, name, listed_in)
    if len(found.runs) < (entry.run or 1) or (len(found.runs) > 1 and not entry.run):
        cause = f"the file holds {len(found.runs)} runs. Say which with `run:` in {listed_in}."
        raise InputError(name, cause)
    label = f"{name}, run {entry.run}" if len(found.runs) > 1 else name
    return Trial(label, entry, found.runs[(entry.run or 1) - 1], found.tool, point)


def _read_result(
    work: Submission[Any], name: str, listed_in: str
) -> tuple[Benchmark, Point | None]:
    source = Source.of(work.read(name, f"{listed_in} lists it."), name)
    if not isinstance(found := read_source(source), Benchmark):
        raise InputError(name, "this is not the result of a serving benchmark.")
    return found, read_point(source) if len(found.runs) == 1 else None
