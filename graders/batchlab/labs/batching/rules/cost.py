"""Step 7: the split between prefill and decode."""

from batchlab.core.model import Rule, Step
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.results import COST
from batchlab.labs.batching.rules import files, scripts
from batchlab.labs.batching.rules.scripts import Proof
from batchlab.readers.numbers import Number
from batchlab.readers.pairs import Values
from batchlab_reference.solutions.batching.model import PREFILL_MS_PER_TOKEN, STEP_MS, Model

_PREFILL, _DECODE, _SHARE = COST.fields
_HOW = "Add up 0.05 ms for every prompt token and 8 ms for every output token, with no batching."


def _totals(attempt: Attempt, model: Model) -> dict[str, list[float]]:
    decode = [model.cost[_DECODE]]
    if not attempt.strict:
        decode.append(decode[0] - len(model.requests) * STEP_MS)  # Prefill makes the first token.
    return {_PREFILL: [model.prefill_ms], _DECODE: decode}


def _fits(attempt: Attempt, number: Number, accepted: list[float]) -> bool:
    return any(number.near(value, attempt.tolerance) for value in accepted)


def _mistake(attempt: Attempt, model: Model, values: Values) -> Mistake | None:
    prefill, decode = model.prefill_ms, model.cost[_DECODE]
    everything = model.prompt_tokens + model.output_tokens
    for mistake, wrong_prefill, wrong_decode in (
        (Mistake.COLUMNS_SWAPPED, decode, prefill),
        (
            Mistake.COLUMNS_SWAPPED,
            model.prompt_tokens * STEP_MS,
            model.output_tokens * PREFILL_MS_PER_TOKEN,
        ),
        (
            Mistake.COLUMNS_SWAPPED,
            model.output_tokens * PREFILL_MS_PER_TOKEN,
            model.prompt_tokens * STEP_MS,
        ),
        (Mistake.PROMPTS_COUNTED, prefill, everything * STEP_MS),
        *(
            (Mistake.SECONDS, prefill * first, decode * second)
            for by in (0.001, 1000)
            for first, second in ((by, by), (by, 1), (1, by))
        ),
    ):
        if _fits(attempt, values[_PREFILL], [wrong_prefill]) and _fits(
            attempt, values[_DECODE], [wrong_decode]
        ):
            return mistake
    return None


def _prove(attempt: Attempt) -> Proof:
    hidden, reports = attempt.hidden, scripts.reports_or_fail(attempt, COST)
    for report in reports:
        # Under its own labels a script may as well print seconds.
        scales = (1,) if report.values else (1, 1000)
        totals_fit = all(
            any(
                number.rounding < 0.05 * number.value
                and _fits(attempt, number.scaled(scale), accepted)
                for number in report.candidates(key)
                for scale in scales
            )
            for key, accepted in _totals(attempt, hidden).items()
        )
        if totals_fit and (not attempt.strict or attempt.is_reference(COST, report.values, hidden)):
            return Proof(report)
    mistake = _mistake(attempt, hidden, reports[0].values) if reports[0].values else None
    raise scripts.wrong_on_hidden(attempt, COST, mistake, _HOW)


def _totals_fit(attempt: Attempt) -> None:
    values, model = attempt.handed_in(COST), attempt.visible
    totals = _totals(attempt, model).items()
    if wrong := [key for key, accepted in totals if not _fits(attempt, values[key], accepted)]:
        mistake = _mistake(attempt, model, values) or scripts.cause_in_script(attempt, COST, _prove)
        raise files.misfit(attempt, COST, wrong, mistake, _HOW)


def _share_fits(attempt: Attempt) -> None:
    share, totals = attempt.handed_in(COST)[_SHARE], _totals(attempt, attempt.visible)
    accepted = [decode / (decode + totals[_PREFILL][0]) for decode in totals[_DECODE]]
    if 0 < share.value <= 1 and _fits(attempt, share, accepted):
        return
    mistake = None
    if _fits(attempt, share.scaled(0.01), accepted):
        mistake = Mistake.PERCENTAGE
    elif _fits(attempt, share, [1 - value for value in accepted]):
        mistake = Mistake.COLUMNS_SWAPPED
    hint = "It is the decode time over the sum of both times."
    raise files.misfit(attempt, COST, [_SHARE], mistake, hint)


STEP_7 = Step(
    7,
    "The cost of prefill and decode",
    (
        scripts.runs(COST),
        files.readable(COST),
        Rule("prefill and decode totals fit the workload", _totals_fit),
        Rule("decode_share is decode over the total", _share_fits),
        scripts.right_on_hidden(COST, _prove),
    ),
)
