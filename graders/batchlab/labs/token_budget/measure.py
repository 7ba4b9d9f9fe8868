"""The candidate's own sweep of two budgets, and their verdicts on it."""

from dataclasses import replace
from itertools import product
from statistics import median

from batchlab.kit import (
    AuditCase,
    Chart,
    Claim,
    Failed,
    Submission,
    Verdicts,
    sweeps,
)
from batchlab_reference.solutions.comparison import FEWEST_SEEDS
from batchlab_reference.solutions.token_budget.model import BudgetCase

FOLDER = "sweep"

# vLLM's name for it, SGLang's, llama.cpp's, and the plain word.
_BUDGET = ("max_num_batched_tokens", "chunked_prefill_size", "batch_size", "b", "budget")
VARIED = (*_BUDGET, "max_prefill_tokens", "ubatch_size", "ub")
"""The budget, and the settings that go with it."""

Pairs = dict[float, tuple[list[sweeps.Trial], list[sweeps.Trial]]]
"""At each rate, from the lowest, the runs of the smallest budget and those of the largest."""


def grid(case: BudgetCase) -> sweeps.Grid:
    """Under half the time goes on prefill, and over 1% of the steps, so that a p99 sees them."""
    rates, lengths = [row.rate for row in case.rows], (case.prompt_tokens, case.output_tokens)
    prefill_ms = 450 / rates[-1] / (sum(case.prompt_tokens) / 2)
    cost = {
        "step_ms": float(f"{25 / rates[0]:.2g}"),
        "prefill_ms_per_token": float(f"{prefill_ms:.2g}"),
        "decode_ms_per_request": 0.8,
    }
    vary = ("max_num_batched_tokens", case.budgets)
    return sweeps.Grid(FOLDER, case.seed, cost, 60, *lengths, rates, vary=vary)


def charts(work: Submission[BudgetCase]) -> list[Chart]:
    return [
        Chart(
            f"{metric} by rate and budget",
            "requests a second, and budget",
            "ms",
            tuple(
                (f"{rate:g}, {_budget(side[0])}", median(trial.figure(metric) for trial in side))
                for rate, sides in list(pairs(work).items())[:4]
                for side in sides
            ),
        )
        for metric in (sweeps.TTFT, sweeps.ITL)
    ]


def sweep(work: Submission[BudgetCase]) -> sweeps.Sweep:
    return work.once(sweeps.read_sweep, FOLDER)


def point(trial: sweeps.Trial) -> tuple[float, int]:
    return trial.entry.rate or 0, _budget(trial)


def rates_and_budgets(work: Submission[BudgetCase]) -> tuple[list[float], list[int]]:
    trials = sweep(work).trials
    for trial in trials:
        if not all(point(trial)):
            lacks = "rate" if _budget(trial) else f"budget, as in settings: {{{_BUDGET[0]}: 2048}}"
            raise sweep(work).failure(f"{trial.entry.file} has no {lacks}.", "unlabelled-run")
    return sorted({point(trial)[0] for trial in trials}), sorted(set(map(_budget, trials)))


def pairs(work: Submission[BudgetCase]) -> Pairs:
    (rates, budgets), points = rates_and_budgets(work), sweep(work).by(point)
    for rate, budget in product(rates, (budgets[0], budgets[-1])):
        if (rate, budget) not in points:
            cause = f"the row for budget {budget:,} at {rate:g} requests/s is missing."
            raise sweep(work).failure(cause, "missing-row")
    return {rate: (points[rate, budgets[0]], points[rate, budgets[-1]]) for rate in rates}


def too_few_rows(work: Submission[BudgetCase]) -> Failed:
    rates, budgets = rates_and_budgets(work)
    cause = f"It takes two budgets and three rates, and this has {len(budgets)} and {len(rates)}."
    return sweep(work).failure(f"rows are missing. {cause}", "missing-row")


def too_few_seeds(work: Submission[BudgetCase], runs: list[sweeps.Trial]) -> Failed:
    (rate, budget), has = point(runs[0]), "one seed" if len(runs) == 1 else f"{len(runs)} seeds"
    cause = f"budget {budget:,} at {rate:g} requests/s has {has}."
    advice = f"It takes {FEWEST_SEEDS} to tell a difference from noise."
    return sweep(work).failure(f"{cause} {advice}", "too-few-seeds")


def _budget(trial: sweeps.Trial) -> int:
    given = (trial.entry.settings.get(name) for name in _BUDGET)
    return next((value for value in given if type(value) is int and value > 0), 0)


def verdicts_on(name: str, metric: str) -> Claim:
    def key(work: Submission[BudgetCase]) -> Verdicts:
        return Verdicts(
            [
                sweeps.compare(rate, f"at {rate:g} requests/s", small, large, metric)
                for rate, (small, large) in pairs(work).items()
            ]
        )

    text = (
        f"In your sweep, what does the larger budget do to the {metric}? Go through your rates, "
        "from the lowest."
    )
    return Claim(name, text, Verdicts.form, key)


def _moving_clock(runs: list[sweeps.Entry]) -> list[sweeps.Entry]:
    return [replace(run, clock_mhz=2400 - 400 * (n % 2)) for n, run in enumerate(runs)]


def _two_types(runs: list[sweeps.Entry]) -> list[sweeps.Entry]:
    return [
        replace(run, settings={**run.settings, "dtype": ("bf16", "fp8")[n // 3 % 2]})
        for n, run in enumerate(runs)
    ]


FAULTS = [
    AuditCase(title, mistake, (8, 9), change=sweeps.relisted(FOLDER, change))
    for title, mistake, change in (
        ("one seed", "too-few-seeds", lambda runs: runs[::FEWEST_SEEDS]),
        ("a missing row", "missing-row", lambda runs: runs[FEWEST_SEEDS:]),
        ("a clock that moved", "clock-moved", _moving_clock),
        ("a second setting changed", "confounded", _two_types),
    )
] + sweeps.faults(FOLDER, (8, 9))
