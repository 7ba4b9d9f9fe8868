"""The candidate's own sweep of two budgets, and their verdicts on it."""

from dataclasses import replace
from functools import partial
from statistics import median

from batchlab.core.model import Chart, Finding, Rule
from batchlab.measurements import grids, soundness, sweeps, verdicts
from batchlab.measurements.sweeps import ITL, TPOT, TTFT, Sweep, Trial
from batchlab.steps.design import Claim, Fault, Files, Measures
from batchlab.steps.work import Work
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point
from batchlab_reference.solutions.comparison import FEWEST_SEEDS
from batchlab_reference.solutions.token_budget.model import BudgetCase

FOLDER = "sweep"
FEWEST_RATES = 3

# vLLM's name for it, SGLang's, llama.cpp's, and the plain word.
_BUDGET = ("max_num_batched_tokens", "chunked_prefill_size", "batch_size", "b", "budget")
_GOES_WITH_THE_BUDGET = ("max_prefill_tokens", "ubatch_size", "ub")

Grid = dict[float, tuple[list[Trial], list[Trial]]]
"""At each rate, from the lowest, the runs of the smallest budget and those of the largest."""


def grid(case: BudgetCase) -> grids.Grid:
    base = Point(Settings(), _cost(case), 60, case.prompt_tokens, case.output_tokens, case.seed)
    vary = ("max_num_batched_tokens", case.budgets)
    return grids.Grid(FOLDER, base, FEWEST_SEEDS, vary, [row.rate for row in case.rows])


def profile(case: BudgetCase) -> Files:
    return grids.profile(_cost(case))


def charts(work: Work[BudgetCase]) -> list[Chart]:
    return [
        Chart(
            f"{metric} by rate and budget",
            "requests a second, and budget",
            "ms",
            tuple(
                (f"{rate:g}, {_budget(side[0])}", median(trial.figure(metric) for trial in side))
                for rate, sides in list(_grid(work).items())[:4]
                for side in sides
            ),
        )
        for metric in (TTFT, ITL)
    ]


def _cost(case: BudgetCase) -> StepCost:
    """Under half the time goes on prefill, and over 1% of the steps, so that a p99 sees them."""
    prefill_ms = 450 / case.rows[-1].rate / (sum(case.prompt_tokens) / 2)
    return StepCost(float(f"{25 / case.rows[0].rate:.2g}"), float(f"{prefill_ms:.2g}"), 0.8)


def _sweep(work: Work[BudgetCase]) -> Sweep:
    return work.once(sweeps.read_sweep, FOLDER)


def _budget(trial: Trial) -> int | None:
    given = (trial.entry.settings.get(name) for name in _BUDGET)
    return next((value for value in given if type(value) is int and value > 0), None)


def _grid(work: Work[BudgetCase]) -> Grid:
    """The sweep, once it has every point and can be believed."""
    sweep = _sweep(work)
    for trial in sweep.trials:
        if not _budget(trial) or not trial.entry.rate:
            lacks = "rate" if _budget(trial) else f"budget, as in settings: {{{_BUDGET[0]}: 2048}}"
            raise sweep.failure(f"{trial.entry.file} has no {lacks}.", "unlabelled-run")
    points = sweep.by(lambda trial: (trial.entry.rate or 0, _budget(trial) or 0))
    rates, budgets = (sorted(set(values)) for values in zip(*points, strict=True))
    if len(budgets) < 2 or len(rates) < FEWEST_RATES:
        has = f"{len(budgets)} and {len(rates)}"
        cause = f"rows are missing. It takes two budgets and three rates, and this has {has}."
        raise sweep.failure(cause, "missing-row")
    found = {}
    for rate in rates:
        for budget in (budgets[0], budgets[-1]):
            if (rate, budget) not in points:
                cause = f"the row for budget {budget:,} at {rate:g} requests/s is missing."
                raise sweep.failure(cause, "missing-row")
        found[rate] = points[rate, budgets[0]], points[rate, budgets[-1]]
    return found


def _check_rows(work: Work[BudgetCase]) -> None:
    for trial in (trial for sides in _grid(work).values() for side in sides for trial in side):
        for metric in (TTFT, TPOT, ITL):
            trial.figure(metric)


def _check_possible(work: Work[BudgetCase]) -> None:
    soundness.check_possible(_sweep(work))


def _check_distinct(work: Work[BudgetCase]) -> None:
    soundness.check_distinct(_sweep(work), lambda trial: (trial.entry.rate, _budget(trial)))


def _check_alike(work: Work[BudgetCase]) -> None:
    for small, large in _grid(work).values():
        soundness.check_alike(_sweep(work), [*small, *large], _BUDGET + _GOES_WITH_THE_BUDGET)


def _check_seeds(work: Work[BudgetCase]) -> None:
    for rate, sides in _grid(work).items():
        if len(fewest := min(sides, key=len)) < FEWEST_SEEDS:
            has = "one seed" if len(fewest) == 1 else f"{len(fewest)} seeds"
            cause = f"budget {_budget(fewest[0]):,} at {rate:g} requests/s has {has}."
            advice = f"It takes {FEWEST_SEEDS} to tell a difference from noise."
            raise _sweep(work).failure(f"{cause} {advice}", "too-few-seeds")


def _check_clock(work: Work[BudgetCase]) -> None:
    for rate, (small, large) in _grid(work).items():
        if flaw := sweeps.clock_flaw([*small, *large]):
            raise _sweep(work).failure(f"at {rate:g} requests/s, {flaw.why}", "clock-moved")


def _provenance(work: Work[BudgetCase]) -> Finding:
    return soundness.provenance(_sweep(work))


def _verdicts(metric: str, work: Work[BudgetCase]) -> verdicts.Verdicts:
    """Few seeds or a moving clock still leave a right verdict: that nothing is confirmed."""
    for check in (_check_rows, _check_possible, _check_distinct, _check_alike, _provenance):
        work.once(check)
    return verdicts.Verdicts(
        [
            sweeps.compare(rate, f"at {rate:g} requests/s", small, large, metric)
            for rate, (small, large) in _grid(work).items()
        ]
    )


def _relisted(title: str, mistake: str, change: grids.Relisting) -> Fault:
    return Fault(title, mistake, grids.relisted(FOLDER, change), (1,))


SWEEP = Measures(
    "A sound sweep",
    rules=(
        Rule("two budgets at three rates", _check_rows),
        Rule("every figure is possible", _check_possible),
        Rule("no run is repeated", _check_distinct),
        Rule("only the budget changes", _check_alike),
        Rule("three seeds a point", _check_seeds),
        Rule("the clock holds still", _check_clock),
        Rule("simulated runs can be repeated", _provenance),
    ),
    faults=(
        _relisted("one seed", "too-few-seeds", lambda runs: runs[::FEWEST_SEEDS]),
        _relisted("a missing row", "missing-row", lambda runs: runs[FEWEST_SEEDS:]),
        _relisted(
            "a clock that moved",
            "clock-moved",
            lambda runs: [replace(r, clock_mhz=2400 - 400 * (n % 2)) for n, r in enumerate(runs)],
        ),
        _relisted(
            "a second setting changed",
            soundness.CONFOUNDED,
            lambda runs: [
                replace(run, settings={**run.settings, "dtype": ("bf16", "fp8")[n // 3 % 2]})
                for n, run in enumerate(runs)
            ],
        ),
        Fault("a duplicated run", soundness.DUPLICATED, grids.first_run_twice(FOLDER), (1,)),
        Fault(
            "an impossible throughput",
            soundness.IMPOSSIBLE,
            grids.first_run_scaled(FOLDER, "output_throughput", 50),
            (1,),
        ),
        Fault("an edited run", "edited", grids.first_run_scaled(FOLDER, "mean_ttft_ms", 0.9), (1,)),
    ),
)

VERDICTS = Measures(
    "Verdicts on your sweep",
    claims=tuple(
        Claim(
            f"{name}_verdicts",
            f"In your sweep, what does the larger budget do to the {metric}? Go through your "
            "rates, from the lowest.",
            verdicts.FORM,
            partial(_verdicts, metric),
        )
        for name, metric in (("ttft", TTFT), ("tpot", TPOT), ("itl", ITL))
    ),
)
