"""The candidate's own sweep over concurrency: its cliff, its plateau, and what it confirms."""

from functools import partial
from itertools import pairwise
from statistics import median

from batchlab.kit import AuditCase, Chart, Claim, Failed, Figure, Finding, Submission, Trap, Unit
from batchlab.kit.measurements import grids, soundness, sweeps, verdicts
from batchlab.kit.measurements.sweeps import THROUGHPUT, TPOT, Sweep, Trial
from batchlab.labs.concurrency import graphs
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.solutions.comparison import FEWEST_SEEDS
from batchlab_reference.solutions.concurrency.model import (
    PLATEAU_SHARE,
    ConcurrencyCase,
    plateau,
    rises,
)

FOLDER = graphs.SWEEP_FOLDER

# Answers that a table of three digits cannot tell apart.
_NEARLY_AS_STEEP, _NEARLY_THERE = 0.1, 0.005


def grid(case: ConcurrencyCase) -> grids.Grid:
    """A small server with the case's graph limit, so that both the cliff and the plateau show."""
    limit = case.graph_limit
    settings = Settings(max_num_seqs=2 * limit, graph_max_tokens=limit)
    base = Point(settings, graphs.cost(case), 6 * limit, (1, 4), (48, 96), case.seed)
    clients = (limit // 2, limit, limit + limit // 4, 2 * limit, 3 * limit)
    return grids.Grid(FOLDER, base, FEWEST_SEEDS, concurrencies=clients)


def charts(work: Submission[ConcurrencyCase]) -> list[Chart]:
    return [
        Chart(
            f"{metric.capitalize().replace('tpot', 'TPOT')} against concurrency",
            "clients",
            unit,
            tuple((str(clients), value) for clients, value in medians(work, metric).items()),
            joined=True,
        )
        for metric, unit in ((THROUGHPUT, "tokens a second"), (TPOT, "ms"))
    ]


def sweep(work: Submission[ConcurrencyCase]) -> Sweep:
    return work.once(sweeps.read_sweep, FOLDER, graphs.FOLDER)


def points(work: Submission[ConcurrencyCase]) -> dict[int, list[Trial]]:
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
    tpots = medians(work, TPOT)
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
    rates = medians(work, THROUGHPUT)
    close = (plateau(rates, PLATEAU_SHARE + way * _NEARLY_THERE) for way in (-1, 1))
    trap = Trap(max(rates), "last-for-plateau", "A lower concurrency already comes that close.")
    return Figure(plateau(rates), Unit.COUNT, (trap,), tuple(close))


def _verdicts(work: Submission[ConcurrencyCase]) -> verdicts.Verdicts:
    return verdicts.Verdicts(
        [
            sweeps.compare(high, f"from {low} to {high} clients", before, after, THROUGHPUT)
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
    verdicts.FORM,
    _verdicts,
)

_relisted, _scaled = partial(grids.relisted, FOLDER), partial(grids.first_run_scaled, FOLDER)
FAULTS = [
    AuditCase(title, mistake, [11], change=change)
    for title, mistake, change in (
        ("gains confirmed by one seed", "too-few-seeds", _relisted(lambda r: r[::FEWEST_SEEDS])),
        ("missing rows", "missing-row", _relisted(lambda runs: runs[:9])),
        ("a duplicated run", soundness.DUPLICATED, grids.first_run_twice(FOLDER)),
        ("an impossible throughput", soundness.IMPOSSIBLE, _scaled("output_throughput", 50)),
    )
]
