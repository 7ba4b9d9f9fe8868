"""The simulated sweep that a handout suggests: as a command, as files, and spoilt for an audit."""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from batchlab.core.work import Files
from batchlab.kit.measurements.sweep_files import entry, file_name, result_json
from batchlab.readers import manifest
from batchlab.readers.manifest import Entry
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point, run_point

PROFILE = "profile.yaml"

Relisting = Callable[[list[Entry]], Sequence[Entry]]


class Grid(NamedTuple):
    folder: str
    base: Point
    """Its seed is the first."""
    seeds: int
    vary: tuple[str, Sequence[int]] | None = None
    rates: Sequence[float] = ()
    concurrencies: Sequence[int] = ()

    @property
    def _shown_base(self) -> Point:
        """The command shows its seed, and an exam's whole seed would give the right letters."""
        return self.base._replace(seed=self.base.seed % 10**9)

    def command(self) -> str:
        base, usual = self._shown_base, Settings()._asdict()
        place = {"out": self.folder, "profile": PROFILE}
        grid: dict[str, object] = {}
        if self.vary:
            grid["vary"] = f"{self.vary[0].replace('_', '-')}={_listed(self.vary[1])}"
        grid["rates" if self.rates else "concurrency"] = _listed(self.rates or self.concurrencies)
        runs = {"seeds": self.seeds, "first_seed": base.seed, "requests": base.requests}
        lengths = {"prompt_tokens": base.prompt_tokens, "output_tokens": base.output_tokens}
        engine = {k: value for k, value in base.settings._asdict().items() if value != usual[k]}
        lines = [
            shlex.join(w for k, v in options.items() for w in (f"--{k.replace('_', '-')}", str(v)))
            for options in (
                place | engine,
                grid,
                runs | {k: f"{a}:{b}" for k, (a, b) in lengths.items()},
            )
        ]
        return "batchlab sweep " + " \\\n  ".join(lines)

    def files(self) -> Files:
        """What the command writes."""
        base, (name, values) = self._shown_base, self.vary or ("", ())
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


def profile(cost: StepCost) -> Files:
    costs = [f"{key}: {value:g}\n" for key, value in cost._asdict().items() if value]
    head = "# What a step costs the simulator, in ms. These are made up for this lab.\nformat: 1\n"
    return {PROFILE: "".join([head, *costs]).encode()}


def relisted(folder: str, change: Relisting) -> Callable[[Files], None]:
    def spoil(files: Files) -> None:
        name = f"{folder}/{manifest.NAME}"
        files[name] = manifest.dump(change(list(manifest.parse(files[name], name))))

    return spoil


def first_run_twice(folder: str) -> Callable[[Files], None]:
    """Its copy is listed as a seed of its own, and does not say that it was simulated."""

    def spoil(files: Files) -> None:
        for listed in _entries(files, folder):
            _edit(files, f"{folder}/{listed.file}", lambda run: run.update(backend="vllm"))
        first = _entries(files, folder)[0]
        files[f"{folder}/copy.json"] = files[f"{folder}/{first.file}"]
        relisted(folder, lambda runs: [*runs, replace(first, file="copy.json", seed=10**7)])(files)

    return spoil


def first_run_scaled(folder: str, key: str, factor: float) -> Callable[[Files], None]:
    def spoil(files: Files) -> None:
        name = f"{folder}/{_entries(files, folder)[0].file}"
        _edit(files, name, lambda run: run.update({key: factor * run[key]}))

    return spoil


def _entries(files: Files, folder: str) -> tuple[Entry, ...]:
    return manifest.parse(files[f"{folder}/{manifest.NAME}"], manifest.NAME)


def _edit(files: Files, name: str, change: Callable[[dict[str, Any]], None]) -> None:
    change(run := json.loads(files[name]))
    files[name] = result_json(run)


def _listed(values: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in values)
