"""What the candidate measures: steps with and without a graph, and a sweep over concurrency."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from batchlab.kit import (
    AuditCase,
    Chart,
    Claim,
    Draw,
    Failed,
    Figure,
    Finding,
    Submission,
    Trap,
    Unit,
    Verdicts,
    probes,
    soundness,
    sweeps,
)
from batchlab_reference.probes.curves import eager_over_graph
from batchlab_reference.solutions.comparison import FEWEST_SEEDS
from batchlab_reference.solutions.concurrency.model import (
    PLATEAU_SHARE,
    ConcurrencyCase,
    plateau,
    rises,
)

STEPS, SWEEP = "steps", "sweep"
"""The folders of the two measurements."""

_SETTING = "graph_max_tokens"
_SECTION = "launch"
# The ratio of two figures of three digits.
_PRINTED_PRECISION = 0.01

# Answers that a table of three digits cannot tell apart.
_NEARLY_AS_STEEP, _NEARLY_THERE = 0.1, 0.005

FAULTS = [
    AuditCase(
        "a missing eager run", "missing-row", [10], change=sweeps.relisted(STEPS, lambda r: r[1:])
    ),
    AuditCase(
        "gains confirmed by one seed",
        "too-few-seeds",
        [11],
        change=sweeps.relisted(SWEEP, lambda r: r[::FEWEST_SEEDS]),
    ),
    AuditCase("missing rows", "missing-row", [11], change=sweeps.relisted(SWEEP, lambda r: r[:9])),
    *sweeps.faults(SWEEP, [11]),
]


class Ratios(NamedTuple):
    eager_over_graph: dict[int, float]
    provenance: Finding


def _cost(case: ConcurrencyCase) -> dict[str, float]:
    draw = Draw("profile", case.seed)
    return {
        "step_ms": draw.whole(80, 140) / 10,
        "prefill_ms_per_token": 0.01,
        "decode_ms_per_request": 0.1,
        "eager_ms": draw.whole(40, 90) / 10,
    }


def steps_grid(case: ConcurrencyCase) -> sweeps.Grid:
    limit = case.graph_limit
    grid = sweeps.Grid(STEPS, case.seed, _cost(case), limit, (1, 1), (64, 64), seeds=1)
    return grid._replace(vary=(_SETTING, (0, 512)), concurrencies=(1, limit // 2, limit))


def ratios(work: Submission[ConcurrencyCase]) -> Ratios:
    return work.once(_simulated if _has_runs(work) or not work.find(probes.NAME) else _probed)


def too_few_batches(work: Submission[ConcurrencyCase], fewest: int) -> Failed:
    cause = (
        f"rows are missing. It takes {fewest} batch sizes, each on a graph and eagerly, and this "
        f"has {len(ratios(work).eager_over_graph)}. Without a GPU, use the simulator."
    )
    return Failed(f"{STEPS if _has_runs(work) else probes.NAME}: {cause}", "missing-row")


def _has_runs(work: Submission[ConcurrencyCase]) -> bool:
    return any(path.lower().startswith(f"{STEPS}/") for path in work.files)


def _probed(work: Submission[ConcurrencyCase]) -> Ratios:
    measured = eager_over_graph(probes.believable(work, _SECTION))
    return Ratios(measured, probes.provenance(work, _SECTION))


def _simulated(work: Submission[ConcurrencyCase]) -> Ratios:
    sweep = sweeps.read_sweep(work, STEPS, SWEEP)

    def point(trial: sweeps.Trial) -> tuple[int, bool]:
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
        slow, fast = (
            median(trial.figure(sweeps.TPOT) for trial in side) for side in (eager, graph)
        )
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


EAGER_SMALLEST, EAGER_LARGEST = _eager_cost("smallest", min), _eager_cost("largest", max)


def sweep_grid(case: ConcurrencyCase) -> sweeps.Grid:
    """A small server with the case's graph limit, so that both the cliff and the plateau show."""
    limit = case.graph_limit
    settings = {"max_num_seqs": 2 * limit, _SETTING: limit}
    clients = (limit // 2, limit, limit + limit // 4, 2 * limit, 3 * limit)
    grid = sweeps.Grid(SWEEP, case.seed, _cost(case), 6 * limit, (1, 4), (48, 96))
    return grid._replace(settings=settings, concurrencies=clients)


def charts(work: Submission[ConcurrencyCase]) -> list[Chart]:
    return [
        Chart(
            f"{metric.capitalize().replace('tpot', 'TPOT')} against concurrency",
            "clients",
            unit,
            tuple((str(clients), value) for clients, value in medians(work, metric).items()),
            joined=True,
        )
        for metric, unit in ((sweeps.THROUGHPUT, "tokens a second"), (sweeps.TPOT, "ms"))
    ]


def sweep(work: Submission[ConcurrencyCase]) -> sweeps.Sweep:
    return work.once(sweeps.read_sweep, SWEEP, STEPS)


def points(work: Submission[ConcurrencyCase]) -> dict[int, list[sweeps.Trial]]:
    for trial in sweep(work).trials:
        if not trial.entry.concurrency:
            raise sweep(work).failure(f"{trial.entry.file} has no concurrency.", "unlabelled-run")
    return dict(sorted(sweep(work).by(lambda trial: trial.entry.concurrency or 0).items()))


def too_few_rows(work: Submission[ConcurrencyCase], fewest: int) -> Failed:
    cause = f"It takes {fewest} concurrencies, and this has {len(points(work))}."
    return sweep(work).failure(f"rows are missing. {cause}", "missing-row")


def medians(work: Submission[ConcurrencyCase], metric: str) -> dict[int, float]:
    return {
        clients: median(trial.figure(metric) for trial in trials)
        for clients, trials in points(work).items()
    }


def provenance(work: Submission[ConcurrencyCase]) -> Finding:
    found = soundness.provenance(sweep(work))
    if max(map(len, points(work).values())) > 1:
        return found
    return Finding(found.evidence, f"{found.note} With one seed a point, nothing is confirmed.")


def _cliff(work: Submission[ConcurrencyCase]) -> Figure:
    tpots = medians(work, sweeps.TPOT)
    slopes = rises(tpots)
    steepest = max(slopes, key=slopes.__getitem__)
    enough = slopes[steepest] - _NEARLY_AS_STEEP * abs(slopes[steepest])
    close = [clients for clients, slope in slopes.items() if slope >= enough]
    gains = {high: tpots[high] - tpots[low] for low, high in pairwise(tpots)}
    traps = (
        Trap(max(n for n in tpots if n < steepest), "lower-end", "Give the higher of the two."),
        Trap(max(gains, key=gains.__getitem__), "rise-for-slope", "Divide by the clients added."),
    )
    return Figure(steepest, Unit.COUNT, traps, tuple(close))


def _plateau(work: Submission[ConcurrencyCase]) -> Figure:
    rates = medians(work, sweeps.THROUGHPUT)
    close = (plateau(rates, PLATEAU_SHARE + way * _NEARLY_THERE) for way in (-1, 1))
    trap = Trap(max(rates), "last-for-plateau", "A lower concurrency already comes that close.")
    return Figure(plateau(rates), Unit.COUNT, (trap,), tuple(close))


def _verdicts(work: Submission[ConcurrencyCase]) -> Verdicts:
    return Verdicts(
        [
            sweeps.compare(high, f"from {low} to {high} clients", before, after, sweeps.THROUGHPUT)
            for (low, before), (high, after) in pairwise(points(work).items())
        ]
    )


CLIFF = Claim(
    "cliff",
    "In your sweep, between which two neighbouring concurrencies does the median TPOT rise most "
    "for each added client? Name the higher one.",
    Unit.COUNT.form,
    _cliff,
)
PLATEAU = Claim(
    "plateau",
    f"What is the lowest of your concurrencies that reaches {PLATEAU_SHARE:.0%} of the best "
    "output throughput?",
    Unit.COUNT.form,
    _plateau,
)
VERDICTS = Claim(
    "throughput_verdicts",
    "What does each move to the next concurrency do to the output throughput? Start from the "
    "lowest: five concurrencies make four verdicts.",
    Verdicts.form,
    _verdicts,
)
