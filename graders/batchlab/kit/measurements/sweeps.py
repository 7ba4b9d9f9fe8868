"""A sweep: reading one that is handed in, and making the simulated one that a handout suggests."""

import json
import posixpath
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

from batchlab.core.lab import AuditCase, Files
from batchlab.core.rules import Failed
from batchlab.core.work import Submission
from batchlab.kit.measurements.sweep_files import entry, file_name, result_json
from batchlab.kit.measurements.verdicts import Comparison
from batchlab.kit.questions import Miss
from batchlab.readers import manifest
from batchlab.readers.manifest import Entry as Entry
from batchlab_reference.errors import InputError
from batchlab_reference.formats.recognition import read_source
from batchlab_reference.formats.results import Benchmark, BenchmarkRun
from batchlab_reference.formats.simulated_results import read_point
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point, run_point
from batchlab_reference.solutions.comparison import CLOCK_TOLERANCE, FEWEST_SEEDS, clock_moved

K = TypeVar("K", bound=Hashable)

_MOST_RUNS = 500
_PROFILE = "profile.yaml"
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
    if not 0 < len(entries) <= _MOST_RUNS:
        raise InputError(name, f"it lists {len(entries)} runs. List from 1 to {_MOST_RUNS}.")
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


class Grid(NamedTuple):
    """The simulated sweep that a handout suggests."""

    folder: str
    seed: int
    cost: Mapping[str, Any]
    """As in a profile of the simulator."""
    requests: int
    prompt_tokens: tuple[int, int]
    output_tokens: tuple[int, int]
    rates: Sequence[float] = ()
    concurrencies: Sequence[int] = ()
    settings: Mapping[str, Any] = {}
    vary: tuple[str, Sequence[int]] | None = None
    seeds: int = FEWEST_SEEDS

    @property
    def _base(self) -> Point:
        server = Settings(**self.settings), StepCost(**self.cost)
        # The command shows its seed, and an exam's whole seed would give the right letters.
        seed = self.seed % 10**9
        return Point(*server, self.requests, self.prompt_tokens, self.output_tokens, seed)

    def command(self) -> str:
        place: dict[str, object] = {"out": self.folder, "profile": _PROFILE}
        grid: dict[str, object] = {}
        if self.vary:
            grid["vary"] = f"{self.vary[0].replace('_', '-')}={_listed(self.vary[1])}"
        grid["rates" if self.rates else "concurrency"] = _listed(self.rates or self.concurrencies)
        runs = {"seeds": self.seeds, "first_seed": self._base.seed, "requests": self.requests}
        lengths = {"prompt_tokens": self.prompt_tokens, "output_tokens": self.output_tokens}
        lines = [
            shlex.join(w for k, v in options.items() for w in (f"--{k.replace('_', '-')}", str(v)))
            for options in (
                place | dict(self.settings),
                grid,
                runs | {k: f"{a}:{b}" for k, (a, b) in lengths.items()},
            )
        ]
        return "batchlab sweep " + " \\\n  ".join(lines)

    def files(self) -> Files:
        """What the command writes."""
        base, (name, values) = self._base, self.vary or ("", ())
        loads: list[dict[str, Any]] = [{"rate": float(rate)} for rate in self.rates]
        loads += [{"concurrency": clients} for clients in self.concurrencies]
        changes: list[dict[str, Any]] = [{name: value} for value in values] or [{}]
        points = [
            base._replace(settings=base.settings._replace(**change), seed=base.seed + n, **load)
            for load, change, n in product(loads, changes, range(self.seeds))
        ]
        files = {file_name(point): result_json(run_point(point)) for point in points}
        files[manifest.NAME] = manifest.dump([entry(point) for point in points])
        return {f"{self.folder}/{name}": data for name, data in files.items()}

    def profile(self) -> Files:
        """The file that the command reads."""
        costs = [f"{key}: {value:g}\n" for key, value in self.cost.items()]
        head = "# What a step costs the simulator, in ms. These are made up for this lab.\n"
        return {_PROFILE: "".join([head, "format: 1\n", *costs]).encode()}


def relisted(folder: str, change: Callable[[list[Entry]], list[Entry]]) -> Callable[[Files], None]:
    """For an audit: the same sweep, with the list of runs in its manifest changed."""

    def spoil(files: Files) -> None:
        files[f"{folder}/{manifest.NAME}"] = manifest.dump(change(_entries(files, folder)))

    return spoil


def faults(folder: str, loses: Sequence[int]) -> list[AuditCase]:
    """For an audit: what `soundness` refuses in any sweep."""

    def edit(listed: Entry, files: Files, change: Callable[[Any], dict[str, Any]]) -> None:
        run = json.loads(files[name := f"{folder}/{listed.file}"])
        files[name] = result_json(run | change(run))

    def scaled(key: str, factor: float, files: Files) -> None:
        edit(_entries(files, folder)[0], files, lambda run: {key: factor * run[key]})

    def first_run_twice(files: Files) -> None:
        """Its copy is listed as a seed of its own, and does not say that it was simulated."""
        for listed in (runs := _entries(files, folder)):
            edit(listed, files, lambda _: {"backend": "vllm"})
        files[f"{folder}/copy.json"] = files[f"{folder}/{runs[0].file}"]
        relisted(folder, lambda _: [*runs, replace(runs[0], file="copy.json", seed=10**7)])(files)

    too_fast, edited = (
        partial(scaled, "output_throughput", 50),
        partial(scaled, "mean_ttft_ms", 0.9),
    )
    return [
        AuditCase("a duplicated run", "duplicated-runs", loses, change=first_run_twice),
        AuditCase("an impossible throughput", "impossible-figure", loses, change=too_fast),
        AuditCase("an edited run", "edited", loses, change=edited),
    ]


def _entries(files: Files, folder: str) -> list[Entry]:
    return list(manifest.parse(files[f"{folder}/{manifest.NAME}"], manifest.NAME))


def _listed(values: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in values)
