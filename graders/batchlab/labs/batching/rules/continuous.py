"""Step 3: whether continuous.py is right, under any reading, on both workloads."""

from batchlab.core.model import Evidence, Finding, Step
from batchlab.labs.batching import readings
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.readings import Comparison, Span, Work
from batchlab.labs.batching.results import COMPARE, Report
from batchlab.labs.batching.rules import scripts
from batchlab.labs.batching.rules.scripts import Proof
from batchlab.labs.batching.rules.static import own_step_ms, typed_step_ms
from batchlab.readers.pairs import Values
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


def prove(attempt: Attempt) -> Proof:
    reports = scripts.reports_or_fail(attempt, COMPARE)
    for report in reports:
        if _is_reference_model(attempt, report):
            return Proof(report)
    pairs = [(report, again) for report in reports if (again := attempt.rerun(report))]
    step_times = _step_times(attempt)

    def match(mistaken: bool, tolerance: float) -> tuple[Report, Comparison] | None:
        table = readings.mistaken_comparisons if mistaken else readings.honest_comparisons
        for report, again in pairs:
            # Among many unlabelled numbers, one is bound to be roughly right.
            crowded = not report.values and len(report.numbers) > _FEW_NUMBERS
            if crowded and tolerance > attempt.model_tolerance:
                continue
            for new, old in zip(table(attempt.hidden), table(attempt.visible), strict=True):
                seen = ((report, new), (again, old))
                if any(all(_shows(*one, ms, tolerance) for one in seen) for ms in step_times):
                    return report, new
        return None

    # Some reading may by chance give nearly the same throughput on both workloads.
    ignored = _ignored_input(attempt)
    honest = None if ignored else match(False, attempt.model_tolerance)
    if honest and not attempt.strict:
        return Proof(honest[0])
    mistaken = None if honest else match(True, attempt.model_tolerance)
    mistake = mistaken[1].mistake if mistaken else ignored
    if not mistake and not attempt.strict:
        for report, again in pairs:
            if _fits_own_costs(attempt, report, again):
                return Proof(report, own_costs=True)
        if near := match(False, attempt.task.rubric.tolerances["timing_model"]):
            return Proof(near[0], NEAR_A_READING)
    raise scripts.wrong_on_hidden(attempt, COMPARE, mistake, "" if honest else HOW)


def _shows(report: Report, comparison: Comparison, step_ms: float, slack: float) -> bool:
    """Whether the output is this run, at the step time of its own baseline or at one given."""
    static, continuous = comparison.static, comparison.continuous
    anchors = [Span(step_ms, step_ms)]
    anchors += [static.step_ms(number) for number in report.labelled.get("static_tps", [])]
    precise = [n for n in report.candidates("continuous_tps") if n.rounding < 0.03 * n.value]
    if any(continuous.step_ms(n, slack).meets(anchor) for n in precise for anchor in anchors):
        return True
    if "continuous_tps" in report.labelled:
        return False
    ratio = continuous.throughput(step_ms) / static.throughput(step_ms)
    return any(
        (number.rounding < 0.1 and number.near(ratio, slack))
        or (continuous.iterations > 1 and abs(number.value - continuous.iterations) <= 1)
        for number in report.numbers
    )


def _is_reference_model(attempt: Attempt, report: Report) -> bool:
    """By continuous_tps alone: static.py may be to blame for the other two values."""
    tolerance = attempt.tolerance if attempt.strict else attempt.model_tolerance

    def fits(values: Values | None, model: Model) -> bool:
        expected = model.compare["continuous_tps"]
        return values is not None and values["continuous_tps"].near(expected, tolerance)

    # One number may be right by chance, so the visible workload has to agree.
    return fits(report.values, attempt.hidden) and (
        fits(attempt.handed_in_if_readable(COMPARE), attempt.visible)
        or ((again := attempt.rerun(report)) is not None and fits(again.values, attempt.visible))
    )


def _step_times(attempt: Attempt) -> list[float]:
    """Those the student may be using. The baseline in the output may be stale or absent."""
    values = attempt.handed_in_if_readable(COMPARE)
    compared = typed_step_ms(attempt.visible, values["static_tps"]) if values else None
    own = {own_step_ms(attempt), compared, STEP_MS, _TOKENS_PER_STEP_MS}
    return [ms for ms in own if ms]


def _ignored_input(attempt: Attempt) -> Mistake | None:
    report = attempt.on_hidden.reports(COMPARE)[0]
    again = attempt.rerun(report)
    if not (report.values and again and again.values):
        return None
    same = {key for key, number in report.values.items() if number == again.values[key]}
    if "speedup" in same and report.values["speedup"].rounding < 0.1:
        return Mistake.CONSTANTS
    return Mistake.DIFFERENT_REQUESTS if "continuous_tps" in same else None


def _fits_own_costs(attempt: Attempt, hidden: Report, visible: Report) -> bool:
    """An iteration may cost a fixed time plus a time for each prompt token or running request.

    The two visible throughputs give both costs, which must then predict the two hidden ones.
    """
    if not (hidden.values and visible.values):
        return False
    keys = ("static_tps", "continuous_tps")
    if any(visible.values[key].value <= 0 for key in keys):
        return False
    tables = map(readings.honest_comparisons, (attempt.visible, attempt.hidden))
    times = [1000 * attempt.visible.output_tokens / visible.values[key].value for key in keys]
    for old, new in zip(*tables, strict=True):
        if old.static.iterations == old.continuous.iterations:
            continue
        rest = [ms - work.prefill_ms for ms, work in zip(times, old[:2], strict=True)]
        step_ms = (rest[0] - rest[1]) / (old.static.iterations - old.continuous.iterations)
        common_ms = rest[0] - step_ms * old.static.iterations
        if step_ms <= 0 or common_ms <= 0:
            continue
        for growth in _growth(attempt.visible, attempt.hidden):
            predicted = [
                Work(work.tokens, work.iterations, work.prefill_ms + growth * common_ms)
                for work in new[:2]
            ]
            if all(
                hidden.values[key].near(work.throughput(step_ms), attempt.model_tolerance)
                for key, work in zip(keys, predicted, strict=True)
            ):
                return True
    return False


def _growth(old: Model, new: Model) -> tuple[float, float]:
    return new.prompt_tokens / old.prompt_tokens, new.output_tokens / old.output_tokens


STEP_3 = Step(
    3, "Continuous batching", (scripts.runs(COMPARE), scripts.right_on_hidden(COMPARE, prove))
)
