"""Step 3: whether continuous.py is right, under any reading, on both workloads."""

from batchlab.kit import Evidence, Finding, Values
from batchlab.labs.batching import readings
from batchlab.labs.batching.messages import scripts
from batchlab.labs.batching.messages.scripts import Proof
from batchlab.labs.batching.messages.static import own_step_ms, typed_step_ms
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.readings import Comparison, Span, Totals
from batchlab.labs.batching.results import COMPARE, Output
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import STEP_MS, Model

HOW = (
    "At every iteration: fill the free slots from the queue in file order, make one token for "
    "each running request, and retire those that are done."
)
NEAR_A_READING = Finding(
    Evidence.UNVERIFIED,
    "The speedup is close to an accepted reading, but no known timing model gives it exactly.",
)

_TOKENS_PER_STEP_MS = 1000
_FEW_NUMBERS = 12


def prove(work: BatchingWork) -> Proof:
    outputs = scripts.outputs_or_fail(work, COMPARE)
    for output in outputs:
        if _is_reference_model(work, output):
            return Proof(output)
    pairs = [(output, again) for output in outputs if (again := work.rerun(output))]
    step_times = _step_times(work)

    def match(mistaken: bool, tolerance: float) -> tuple[Output, Comparison] | None:
        table = readings.mistaken_comparisons if mistaken else readings.honest_comparisons
        for output, again in pairs:
            # Among many unlabelled numbers, one is bound to be roughly right.
            crowded = not output.values and len(output.numbers) > _FEW_NUMBERS
            if crowded and tolerance > work.model_tolerance:
                continue
            for new, old in zip(table(work.hidden), table(work.visible), strict=True):
                seen = ((output, new), (again, old))
                if any(all(_shows(*one, ms, tolerance) for one in seen) for ms in step_times):
                    return output, new
        return None

    # Some reading may by chance give nearly the same throughput on both workloads.
    ignored = _ignored_input(work)
    honest = None if ignored else match(False, work.model_tolerance)
    if honest and not work.strict:
        return Proof(honest[0])
    mistaken = None if honest else match(True, work.model_tolerance)
    mistake = mistaken[1].mistake if mistaken else ignored
    if not mistake and not work.strict:
        for output, again in pairs:
            if _fits_own_costs(work, output, again):
                return Proof(output, own_costs=True)
        if near := match(False, work.tolerances["timing_model"]):
            return Proof(near[0], NEAR_A_READING)
    raise scripts.wrong_on_hidden(work, COMPARE, mistake, "" if honest else HOW)


def _shows(output: Output, comparison: Comparison, step_ms: float, slack: float) -> bool:
    """Whether the output is this run, at the step time of its own baseline or at one given."""
    static, continuous = comparison.static, comparison.continuous
    anchors = [Span(step_ms, step_ms)]
    anchors += [static.step_ms(number) for number in output.labelled.get("static_tps", [])]
    precise = [n for n in output.candidates("continuous_tps") if n.rounding < 0.03 * n.value]
    if any(continuous.step_ms(n, slack).meets(anchor) for n in precise for anchor in anchors):
        return True
    if "continuous_tps" in output.labelled:
        return False
    ratio = continuous.throughput(step_ms) / static.throughput(step_ms)
    return any(
        (number.rounding < 0.1 and number.near(ratio, slack))
        or (continuous.iterations > 1 and abs(number.value - continuous.iterations) <= 1)
        for number in output.numbers
    )


def _is_reference_model(work: BatchingWork, output: Output) -> bool:
    """By continuous_tps alone: static.py may be to blame for the other two values."""
    tolerance = work.tolerance if work.strict else work.model_tolerance

    def fits(values: Values | None, model: Model) -> bool:
        expected = model.compare["continuous_tps"]
        return values is not None and values["continuous_tps"].near(expected, tolerance)

    # One number may be right by chance, so the visible workload has to agree.
    return fits(output.values, work.hidden) and (
        fits(work.handed_in_if_readable(COMPARE), work.visible)
        or ((again := work.rerun(output)) is not None and fits(again.values, work.visible))
    )


def _step_times(work: BatchingWork) -> list[float]:
    """Those the student may be using. The baseline in the output may be stale or absent."""
    values = work.handed_in_if_readable(COMPARE)
    compared = typed_step_ms(work.visible, values["static_tps"]) if values else None
    own = {own_step_ms(work), compared, STEP_MS, _TOKENS_PER_STEP_MS}
    return [ms for ms in own if ms]


def _ignored_input(work: BatchingWork) -> Mistake | None:
    output = work.on_hidden.outputs(COMPARE)[0]
    again = work.rerun(output)
    if not (output.values and again and again.values):
        return None
    same = {key for key, number in output.values.items() if number == again.values[key]}
    if "speedup" in same and output.values["speedup"].rounding < 0.1:
        return Mistake.CONSTANTS
    return Mistake.DIFFERENT_REQUESTS if "continuous_tps" in same else None


def _fits_own_costs(work: BatchingWork, hidden: Output, visible: Output) -> bool:
    """An iteration may cost a fixed time plus a time for each prompt token or running request.

    The two visible throughputs give both costs, which must then predict the two hidden ones.
    """
    if not (hidden.values and visible.values):
        return False
    keys = ("static_tps", "continuous_tps")
    if any(visible.values[key].value <= 0 for key in keys):
        return False
    tables = map(readings.honest_comparisons, (work.visible, work.hidden))
    times = [1000 * work.visible.output_tokens / visible.values[key].value for key in keys]
    for old, new in zip(*tables, strict=True):
        if old.static.iterations == old.continuous.iterations:
            continue
        rest = [ms - totals.prefill_ms for ms, totals in zip(times, old[:2], strict=True)]
        step_ms = (rest[0] - rest[1]) / (old.static.iterations - old.continuous.iterations)
        common_ms = rest[0] - step_ms * old.static.iterations
        if step_ms <= 0 or common_ms <= 0:
            continue
        for growth in _growth(work.visible, work.hidden):
            predicted = [
                Totals(totals.tokens, totals.iterations, totals.prefill_ms + growth * common_ms)
                for totals in new[:2]
            ]
            if all(
                hidden.values[key].near(totals.throughput(step_ms), work.model_tolerance)
                for key, totals in zip(keys, predicted, strict=True)
            ):
                return True
    return False


def _growth(old: Model, new: Model) -> tuple[float, float]:
    return new.prompt_tokens / old.prompt_tokens, new.output_tokens / old.output_tokens
