"""Step 7: the split between prefill and decode."""

from batchlab.kit import Failed, Number, Values
from batchlab.labs.batching.messages import files, scripts
from batchlab.labs.batching.messages.scripts import Proof
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.results import COST
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import PREFILL_MS_PER_TOKEN, STEP_MS, Model

_PREFILL, _DECODE, _SHARE = COST.fields
_HOW = "Add up 0.05 ms for every prompt token and 8 ms for every output token, with no batching."


def _totals(work: BatchingWork, model: Model) -> dict[str, list[float]]:
    decode = [model.cost[_DECODE]]
    if not work.strict:
        decode.append(decode[0] - len(model.requests) * STEP_MS)  # Prefill makes the first token.
    return {_PREFILL: [model.prefill_ms], _DECODE: decode}


def fits(work: BatchingWork, number: Number, accepted: list[float]) -> bool:
    return any(number.near(value, work.tolerance) for value in accepted)


def _mistake(work: BatchingWork, model: Model, values: Values) -> Mistake | None:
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
        if fits(work, values[_PREFILL], [wrong_prefill]) and fits(
            work, values[_DECODE], [wrong_decode]
        ):
            return mistake
    return None


def prove(work: BatchingWork) -> Proof:
    hidden, outputs = work.hidden, scripts.outputs_or_fail(work, COST)
    for output in outputs:
        # Under its own labels a script may as well print seconds.
        scales = (1,) if output.values else (1, 1000)
        totals_fit = all(
            any(
                number.rounding < 0.05 * number.value and fits(work, number.scaled(scale), accepted)
                for number in output.candidates(key)
                for scale in scales
            )
            for key, accepted in _totals(work, hidden).items()
        )
        if totals_fit and (not work.strict or work.is_reference(COST, output.values, hidden)):
            return Proof(output)
    mistake = _mistake(work, hidden, outputs[0].values) if outputs[0].values else None
    raise scripts.wrong_on_hidden(work, COST, mistake, _HOW)


def wrong_totals(work: BatchingWork) -> list[str]:
    values, totals = work.handed_in(COST), _totals(work, work.visible).items()
    return [key for key, accepted in totals if not fits(work, values[key], accepted)]


def why_totals_are_wrong(work: BatchingWork) -> Failed:
    mistake = _mistake(work, work.visible, work.handed_in(COST))
    mistake = mistake or scripts.cause_in_script(work, COST, prove)
    return files.misfit(work, COST, wrong_totals(work), mistake, _HOW)


def shares(work: BatchingWork) -> list[float]:
    totals = _totals(work, work.visible)
    return [decode / (decode + totals[_PREFILL][0]) for decode in totals[_DECODE]]


def why_share_is_wrong(work: BatchingWork) -> Failed:
    share, mistake = work.handed_in(COST)[_SHARE], None
    if fits(work, share.scaled(0.01), shares(work)):
        mistake = Mistake.PERCENTAGE
    elif fits(work, share, [1 - value for value in shares(work)]):
        mistake = Mistake.COLUMNS_SWAPPED
    hint = "It is the decode time over the sum of both times."
    return files.misfit(work, COST, [_SHARE], mistake, hint)
