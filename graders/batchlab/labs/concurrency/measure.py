"""The candidate's own sweep over concurrency: its cliff, its plateau, and what it confirms."""

from itertools import pairwise
from statistics import median

from batchlab.core.model import Chart, Finding, Rule
from batchlab.labs.concurrency import steps
from batchlab.measurements import grids, soundness, sweeps, verdicts
from batchlab.measurements.sweeps import THROUGHPUT, TPOT, Sweep, Trial
from batchlab.steps.design import Claim, Fault, Measures
from batchlab.steps.figures import Figure, Trap
from batchlab.steps.units import Unit
from batchlab.steps.work import Work
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.solutions.comparison import FEWEST_SEEDS
from batchlab_reference.solutions.concurrency.model import (
    PLATEAU_SHARE,
    ConcurrencyCase,
    plateau,
    rises,
)

FOLDER = steps.SWEEP_FOLDER
FEWEST_POINTS = 4

# Answers that a table of three digits cannot tell apart.
_NEARLY_AS_STEEP, _NEARLY_THERE = 0.1, 0.005


def grid(case: ConcurrencyCase) -> grids.Grid:
    """A small server with the case's graph limit, so that both the cliff and the plateau show."""
    limit = case.graph_limit
    settings = Settings(max_num_seqs=2 * limit, graph_max_tokens=limit)
    base = Point(settings, steps.cost(case), 6 * limit, (1, 4), (48, 96), case.seed)
    clients = (limit // 2, limit, limit + limit // 4, 2 * limit, 3 * limit)
    return grids.Grid(FOLDER, base, FEWEST_SEEDS, concurrencies=clients)


def charts(work: Work[ConcurrencyCase]) -> list[Chart]:
    return [
        Chart(
            f"{metric.capitalize().replace('tpot', 'TPOT')} against concurrency",
            "clients",
            unit,
            tuple((str(clients), value) for clients, value in _medians(work, metric).items()),
            joined=True,
        )
        for metric, unit in ((THROUGHPUT, "tokens a second"), (TPOT, "ms"))
    ]


def _sweep(work: Work[ConcurrencyCase]) -> Sweep:
    return work.once(sweeps.read_sweep, FOLDER, steps.FOLDER)


def _points(work: Work[ConcurrencyCase]) -> dict[int, list[Trial]]:
    sweep = _sweep(work)
    for trial in sweep.trials:
        if not trial.entry.concurrency:
            raise sweep.failure(f"{trial.entry.file} has no concurrency.", "unlabelled-run")
    points = dict(sorted(sweep.by(lambda trial: trial.entry.concurrency or 0).items()))
    if len(points) < FEWEST_POINTS:
        cause = f"It takes {FEWEST_POINTS} concurrencies, and this has {len(points)}."
        raise sweep.failure(f"rows are missing. {cause}", "missing-row")
    return points


def _medians(work: Work[ConcurrencyCase], metric: str) -> dict[int, float]:
    return {
        clients: median(trial.figure(metric) for trial in trials)
        for clients, trials in _points(work).items()
    }


def _check_rows(work: Work[ConcurrencyCase]) -> None:
    for metric in (THROUGHPUT, TPOT):
        _medians(work, metric)


def _check_distinct(work: Work[ConcurrencyCase]) -> None:
    soundness.check_distinct(_sweep(work), lambda trial: trial.entry.concurrency)


def _check_alike(work: Work[ConcurrencyCase]) -> None:
    soundness.check_alike(_sweep(work), _sweep(work).trials, ["max_concurrency", "num_prompts"])


def _provenance(work: Work[ConcurrencyCase]) -> Finding:
    found = soundness.provenance(_sweep(work))
    if max(map(len, _points(work).values())) > 1:
        return found
    return Finding(found.evidence, f"{found.note} With one seed a point, nothing is confirmed.")


def _cliff(work: Work[ConcurrencyCase]) -> Figure:
    tpots = _medians(work, TPOT)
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


def _plateau(work: Work[ConcurrencyCase]) -> Figure:
    rates = _medians(work, THROUGHPUT)
    close = (plateau(rates, PLATEAU_SHARE + way * _NEARLY_THERE) for way in (-1, 1))
    trap = Trap(max(rates), "last-for-plateau", "A lower concurrency already comes that close.")
    return Figure(plateau(rates), Unit.COUNT, (trap,), tuple(close))


def _verdicts(work: Work[ConcurrencyCase]) -> verdicts.Verdicts:
    return verdicts.Verdicts(
        [
            sweeps.compare(high, f"from {low} to {high} clients", before, after, THROUGHPUT)
            for (low, before), (high, after) in pairwise(_points(work).items())
        ]
    )


STEP = Measures(
    "A concurrency sweep",
    rules=(
        Rule("four concurrencies", _check_rows),
        Rule("every figure is possible", lambda work: soundness.check_possible(_sweep(work))),
        Rule("no run is repeated", _check_distinct),
        Rule("only the concurrency changes", _check_alike),
        Rule("simulated runs can be repeated", _provenance),
    ),
    claims=(
        Claim(
            "cliff",
            "In your sweep, between which two neighbouring concurrencies does the median TPOT rise "
            "most for each added client? Name the higher one.",
            Unit.COUNT.form,
            _cliff,
        ),
        Claim(
            "plateau",
            f"What is the lowest of your concurrencies that reaches {PLATEAU_SHARE:.0%} of "
            "the best output throughput?",
            Unit.COUNT.form,
            _plateau,
        ),
        Claim(
            "throughput_verdicts",
            "What does each move to the next concurrency do to the output throughput? Start from "
            "the lowest: five concurrencies make four verdicts.",
            verdicts.FORM,
            _verdicts,
        ),
    ),
    faults=(
        Fault(
            "gains confirmed by one seed",
            "too-few-seeds",
            grids.relisted(FOLDER, lambda runs: runs[::FEWEST_SEEDS]),
        ),
        Fault("missing rows", "missing-row", grids.relisted(FOLDER, lambda runs: runs[:9])),
        Fault("a duplicated run", soundness.DUPLICATED, grids.first_run_twice(FOLDER)),
        Fault(
            "an impossible throughput",
            soundness.IMPOSSIBLE,
            grids.first_run_scaled(FOLDER, "output_throughput", 50),
        ),
    ),
)
