"""The time of a step on a graph and run eagerly: from the probe on a GPU, else the simulator."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import NamedTuple

from batchlab.core.draw import Draw
from batchlab.core.model import Failed, Finding, Rule
from batchlab.measurements import grids, probes, soundness, sweeps
from batchlab.measurements.sweeps import TPOT, Trial
from batchlab.steps.design import Claim, Fault, Files, Measures
from batchlab.steps.figures import Figure, Trap
from batchlab.steps.units import Unit
from batchlab.steps.work import Work
from batchlab_reference.probes.curves import eager_over_graph
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase

FOLDER, SWEEP_FOLDER = "steps", "sweep"
FEWEST_BATCHES = 3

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


def _ratios(work: Work[ConcurrencyCase]) -> Ratios:
    simulated = any(path.lower().startswith(f"{FOLDER}/") for path in work.files)
    found = _simulated(work) if simulated or not work.find(probes.NAME) else _probed(work)
    if len(found.eager_over_graph) < FEWEST_BATCHES:
        cause = (
            f"rows are missing. It takes {FEWEST_BATCHES} batch sizes, each on a graph and "
            "eagerly, "
            f"and this has {len(found.eager_over_graph)}. Without a GPU, use the simulator."
        )
        raise Failed(f"{FOLDER if simulated else probes.NAME}: {cause}", "missing-row")
    return found


def _probed(work: Work[ConcurrencyCase]) -> Ratios:
    ratios = eager_over_graph(probes.believable(work, _SECTION))
    return Ratios(ratios, probes.provenance(work, _SECTION))


def _simulated(work: Work[ConcurrencyCase]) -> Ratios:
    sweep = sweeps.read_sweep(work, FOLDER, SWEEP_FOLDER)

    def point(trial: Trial) -> tuple[int, bool]:
        batch, limit = trial.entry.concurrency, trial.entry.settings.get(_SETTING)
        if not batch or type(limit) is not int:
            cause = f"{trial.entry.file} needs a concurrency, and {_SETTING} in its settings."
            raise sweep.failure(cause, "unlabelled-run")
        return batch, batch > limit

    points = sweep.by(point)
    soundness.check_possible(sweep)
    ratios = {}
    for batch in sorted(batch for batch, eager in points if eager and (batch, False) in points):
        graph, eager = points[batch, False], points[batch, True]
        soundness.check_alike(sweep, graph + eager, [_SETTING])
        slow, fast = (median(trial.figure(TPOT) for trial in side) for side in (eager, graph))
        ratios[batch] = slow / fast
    return Ratios(ratios, soundness.provenance(sweep))


def _penalty(which: Callable[[Iterable[int]], int], work: Work[ConcurrencyCase]) -> Figure:
    ratios = work.once(_ratios).eager_over_graph
    ratio = ratios[which(ratios)]
    trap = Trap(1 - 1 / ratio, "wrong-base", "Take it as a share of the step on the graph.")
    return Figure(ratio - 1, Unit.TIME_CHANGE, (trap,), slack=_PRINTED_PRECISION * ratio)


STEP = Measures(
    "Graph against eager steps",
    rules=(Rule("three batch sizes, both ways", lambda work: work.once(_ratios).provenance),),
    claims=tuple(
        Claim(
            f"eager_cost_{size}",
            f"At your {size} batch, how much longer does a step take eagerly than on the graph?",
            Unit.TIME_CHANGE.form,
            partial(_penalty, which),
        )
        for size, which in (("smallest", min), ("largest", max))
    ),
    faults=(
        Fault("a missing eager run", "missing-row", grids.relisted(FOLDER, lambda runs: runs[1:])),
    ),
)
