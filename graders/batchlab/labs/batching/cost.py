"""Step 7: the split between prefill and decode."""

from itertools import product

from batchlab.kit import REPLAYED, Failed, Finding, Values
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.results import COST, Output
from batchlab.labs.batching.scripts import Script
from batchlab.labs.batching.work import BatchingWork, other_numbers
from batchlab_reference.solutions.batching.model import PREFILL_MS_PER_TOKEN, STEP_MS, Model

_PREFILL, _DECODE, _SHARE = COST.fields
_HOW = "Add up 0.05 ms for every prompt token and 8 ms for every output token, with no batching."


class CostScript(Script):
    result = COST

    def _find_right_output(self) -> Output | None:
        return next(filter(self._is_right, self.outputs), None)

    def _is_right(self, output: Output) -> bool:
        work = self.work
        # Under its own labels a script may as well print seconds.
        scales = (1,) if output.values else (1, 1000)
        return all(
            any(
                number.rounding < 0.05 * number.value
                and number.scaled(scale).near(total, work.tolerance)
                for number in output.candidates(key)
                for scale in scales
                for total in accepted
            )
            for key, accepted in totals(work, work.hidden).items()
        ) and (not work.strict or work.is_reference(COST, output.values, work.hidden))

    @property
    def finding(self) -> Finding:
        """The totals are right. A share that the script labels should follow from them."""
        given, accepted = self.on_hidden.labelled.get(_SHARE), shares(self.work, self.work.hidden)
        if not given or any(
            number.scaled(scale).near(share, self.work.tolerance)
            for number, scale, share in product(given, (1, 0.01), accepted)
        ):
            return REPLAYED
        return other_numbers(self.on_hidden, f"a wrong {_SHARE} on a hidden workload")

    def _diagnose(self) -> tuple[Mistake | None, str]:
        values = self.outputs[0].values
        return _mistake(self.work, self.work.hidden, values) if values else None, _HOW


def totals(work: BatchingWork, model: Model) -> dict[str, list[float]]:
    """The values that each total may have."""
    decode = [model.cost[_DECODE]]
    if not work.strict:
        decode.append(decode[0] - len(model.requests) * STEP_MS)  # Prefill makes the first token.
    return {_PREFILL: [model.prefill_ms], _DECODE: decode}


def shares(work: BatchingWork, model: Model) -> list[float]:
    return [ms / (ms + model.prefill_ms) for ms in totals(work, model)[_DECODE]]


def _mistake(work: BatchingWork, model: Model, values: Values) -> Mistake | None:
    prefill, decode = model.prefill_ms, model.cost[_DECODE]
    at_other_rates = (model.prompt_tokens * STEP_MS, model.output_tokens * PREFILL_MS_PER_TOKEN)
    scales = [pair for by in (0.001, 1000) for pair in ((by, by), (by, 1), (1, by))]
    predicted = {
        Mistake.COLUMNS_SWAPPED: [(decode, prefill), at_other_rates, at_other_rates[::-1]],
        Mistake.PROMPTS_COUNTED: [(prefill, decode + model.prompt_tokens * STEP_MS)],
        Mistake.SECONDS: [(prefill * first, decode * second) for first, second in scales],
    }
    for mistake, pairs in predicted.items():
        if any(
            values[_PREFILL].near(first, work.tolerance)
            and values[_DECODE].near(second, work.tolerance)
            for first, second in pairs
        ):
            return mistake
    return None


def why_totals_are_wrong(work: BatchingWork, keys: list[str]) -> Failed:
    mistake = _mistake(work, work.visible, work.handed_in(COST))
    return work.misfit(COST, keys, mistake or work.once(CostScript).mistake_behind_file(), _HOW)


def why_share_is_wrong(work: BatchingWork) -> Failed:
    share, mistake = work.handed_in(COST)[_SHARE], None
    if any(share.scaled(0.01).near(right, work.tolerance) for right in shares(work, work.visible)):
        mistake = Mistake.PERCENTAGE
    elif any(share.near(1 - right, work.tolerance) for right in shares(work, work.visible)):
        mistake = Mistake.COLUMNS_SWAPPED
    return work.misfit(COST, [_SHARE], mistake, "It is the decode time over the sum of both times.")
