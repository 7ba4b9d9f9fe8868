"""The time of a step on a graph and run eagerly: from the probe on a GPU, else the simulator."""

from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple

from batchlab.kit import (
    AuditCase,
    Claim,
    Draw,
    Failed,
    Figure,
    Files,
    Finding,
    Submission,
    Trap,
    Unit,
)
from batchlab.kit.measurements import grids, probes, soundness, sweeps
from batchlab.kit.measurements.sweeps import TPOT, Trial
from batchlab_reference.probes.curves import eager_over_graph
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase

FOLDER, SWEEP_FOLDER = "steps", "sweep"

_SETTING = "graph_max_tokens"
_SECTION = "launch"
# The ratio of two figures of three digits.
_PRINTED_PRECISION = 0.01


class Ratios(NamedTuple):
    eager_over_graph: dict[int, float]
    provenance: Finding


def cost(case: ConcurrencyCase) -> StepCost:
    draw = Draw("profile", case.seed)
    return StepCost(draw.whole(80, 140) / 10, 0.01, 0.1, eager_ms=draw.whole(40, 90) / 10)


def profile(case: ConcurrencyCase) -> Files:
    return grids.profile(cost(case))


def grid(case: ConcurrencyCase) -> grids.Grid:
    limit = case.graph_limit
    base = Point(Settings(), cost(case), limit, (1, 1), (64, 64), case.seed)
    return grids.Grid(FOLDER, base, 1, (_SETTING, (0, 512)), concurrencies=(1, limit // 2, limit))


def ratios(work: Submission[ConcurrencyCase]) -> Ratios:
    return work.once(_simulated if _has_runs(work) or not work.find(probes.NAME) else _probed)


def too_few_rows(work: Submission[ConcurrencyCase], fewest: int) -> Failed:
    cause = (
        f"rows are missing. It takes {fewest} batch sizes, each on a graph and eagerly, and this "
        f"has {len(ratios(work).eager_over_graph)}. Without a GPU, use the simulator."
    )
    return Failed(f"{FOLDER if _has_runs(work) else probes.NAME}: {cause}", "missing-row")


def _has_runs(work: Submission[ConcurrencyCase]) -> bool:
    return any(path.lower().startswith(f"{FOLDER}/") for path in work.files)


def _probed(work: Submission[ConcurrencyCase]) -> Ratios:
    measured = eager_over_graph(probes.believable(work, _SECTION))
    return Ratios(measured, probes.provenance(work, _SECTION))


def _simulated(work: Submission[ConcurrencyCase]) -> Ratios:
    sweep = sweeps.read_sweep(work, FOLDER, SWEEP_FOLDER)

    def point(trial: Trial) -> tuple[int, bool]:
        batch, limit = trial.entry.concurrency, trial.entry.settings.get(_SETTING)
        if not batch or type(limit) is not int:
            cause = f"{trial.entry.file} needs a concurrency, and {_SETTING} in its settings."
            raise sweep.failure(cause, "unlabelled-run")
        return batch, batch > limit

    points = sweep.by(point)
    soundness.check_possible(sweep)
    measured = {}
    for batch in sorted(batch for batch, eager in points if eager and (batch, False) in points):
        graph, eager = points[batch, False], points[batch, True]
        soundness.check_alike(sweep, graph + eager, [_SETTING])
        slow, fast = (median(trial.figure(TPOT) for trial in side) for side in (eager, graph))
        measured[batch] = slow / fast
    return Ratios(measured, soundness.provenance(sweep))


def _eager_cost(size: str, which: Callable[[Iterable[int]], int]) -> Claim:
    def key(work: Submission[ConcurrencyCase]) -> Figure:
        measured = ratios(work).eager_over_graph
        ratio = measured[which(measured)]
        trap = Trap(1 - 1 / ratio, "wrong-base", "Take it as a share of the step on the graph.")
        return Figure(ratio - 1, Unit.TIME_CHANGE, (trap,), slack=_PRINTED_PRECISION * ratio)

    text = f"At your {size} batch, how much longer does a step take eagerly than on the graph?"
    return Claim(f"eager_cost_{size}", text, Unit.TIME_CHANGE.form, key)


SMALLEST, LARGEST = _eager_cost("smallest", min), _eager_cost("largest", max)
FAULT = AuditCase(
    "a missing eager run", "missing-row", [10], change=grids.relisted(FOLDER, lambda r: r[1:])
)
