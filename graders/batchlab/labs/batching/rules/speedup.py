"""Step 4: the two methods compared on the same requests."""

from contextlib import suppress

from batchlab.core.model import Blocked, Evidence, Failed, Finding, Rule, Step
from batchlab.labs.batching import readings
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.readings import Comparison
from batchlab.labs.batching.results import COMPARE, STATIC
from batchlab.labs.batching.rules import files, scripts
from batchlab.labs.batching.rules.continuous import HOW, NEAR_A_READING, prove
from batchlab.labs.batching.rules.static import PLAUSIBLE_STEP_MS
from batchlab_reference.errors import InputError

MIN_SPEEDUP = 1.8

_THROUGHPUTS = ["static_tps", "continuous_tps"]


def _match(attempt: Attempt, table: list[Comparison], slack: float) -> Comparison | None:
    values = attempt.handed_in(COMPARE)
    for comparison in table:
        before = comparison.static.step_ms(values["static_tps"])
        if comparison.continuous.step_ms(values["continuous_tps"], slack).meets(before):
            return comparison
    return None


def _known_mistake(attempt: Attempt) -> Mistake | None:
    found = _match(attempt, readings.mistaken_comparisons(attempt.visible), attempt.model_tolerance)
    return found.mistake if found else None


def _wait_if_step_2_is_to_blame(attempt: Attempt) -> None:
    """A wrong baseline that was carried over from static.txt is one mistake, not two."""
    static, values = attempt.handed_in_if_readable(STATIC), attempt.handed_in(COMPARE)
    if attempt.passed(2) or not attempt.passed(3) or not static:
        return
    again = attempt.rerun(attempt.once(prove).report)
    if (
        values["static_tps"].agrees(static["throughput_tps"], attempt.tolerance)
        and again
        and again.gives("continuous_tps", values["continuous_tps"], attempt.tolerance)
    ):
        raise Blocked("compare.txt takes its baseline from static batching. Mend step 2 first.")


def _over_threshold(attempt: Attempt) -> None:
    # A threshold that the right answer misses, as on some traces, is left to the later rules.
    if (
        attempt.handed_in(COMPARE)["speedup"].value
        < MIN_SPEEDUP
        <= attempt.visible.compare["speedup"]
    ):
        _is_quotient(attempt)
        _wait_if_step_2_is_to_blame(attempt)
        mistake = _known_mistake(attempt) or scripts.cause_in_script(attempt, COMPARE, prove)
        raise files.misfit(attempt, COMPARE, ["speedup"], mistake, HOW, f"is under {MIN_SPEEDUP}")


def _is_quotient(attempt: Attempt) -> None:
    values = attempt.handed_in(COMPARE)
    before, after, speedup = values["static_tps"], values["continuous_tps"], values["speedup"]
    if min(before.value - before.rounding, after.value - after.rounding) <= 0:
        raise Failed(f"compare.txt: {files.shown(values, _THROUGHPUTS)} must both be positive.")
    low = (after.value - after.rounding) / (before.value + before.rounding)
    high = (after.value + after.rounding) / (before.value - before.rounding)
    if not speedup.near(min(max(speedup.value, low), high), attempt.tolerance):
        quotient = after.value / before.value
        percent = any(
            speedup.near(100 * gain, attempt.tolerance) for gain in (quotient, quotient - 1)
        )
        raise Failed(
            f"compare.txt: speedup={speedup} is not continuous_tps / static_tps "
            f"({after} / {before})." + " Give the ratio, not a percentage." * percent,
            Mistake.PERCENTAGE if percent else None,
            f"speedup={quotient:.4g}",
        )


def _agrees_with_step_2(attempt: Attempt) -> None:
    if not attempt.passed(2):
        return  # The remaining rules judge the baseline without static.txt.
    ours, theirs = attempt.handed_in(COMPARE)["static_tps"], attempt.handed_in(STATIC)
    if not ours.agrees(theirs["throughput_tps"], attempt.tolerance):
        raise Failed(
            f"compare.txt: static_tps={ours}, but static.txt has "
            f"throughput_tps={theirs['throughput_tps']}. Both are the same run: use the same "
            "requests, batch size and step time, and write both files again."
        )


def _same_requests(attempt: Attempt) -> Finding | None:
    values, model = attempt.handed_in(COMPARE), attempt.visible
    if attempt.is_reference(COMPARE, values, model):
        return None
    if not readings.static_works(model)[0].step_ms(values["static_tps"]).meets(PLAUSIBLE_STEP_MS):
        problem = "implies no plausible step time"
        raise files.misfit(attempt, COMPARE, ["static_tps"], Mistake.SECONDS, "", problem)
    honest = readings.honest_comparisons(model)
    exact = _match(attempt, honest, attempt.model_tolerance)
    with suppress(Failed, InputError):
        exact = exact or (honest[0] if attempt.once(prove).own_costs else None)
    mistake = None if exact else _known_mistake(attempt)
    near = _match(attempt, honest, attempt.task.rubric.tolerances["timing_model"])
    if not exact and (mistake or not near):
        _wait_if_step_2_is_to_blame(attempt)
        raise files.misfit(
            attempt,
            COMPARE,
            ["speedup"],
            scripts.cause_in_script(attempt, COMPARE, prove) or mistake,
            "Do both methods serve the same requests to their end, at the same step time?",
            "is not what this workload gives with 16 slots, 32, or no limit",
        )
    files.hold_to_reference(attempt, COMPARE)
    return None if exact else NEAR_A_READING


def _comes_from_script(attempt: Attempt) -> Finding:
    proof, values = scripts.proof_for_file(attempt, COMPARE, prove, 3), attempt.handed_in(COMPARE)
    if attempt.is_reference(COMPARE, proof.report.values, attempt.hidden):
        if attempt.is_reference(COMPARE, values, attempt.visible):
            return proof.finding
    elif attempt.strict:
        if not attempt.passed(1):
            raise Blocked("compare.txt needs the static baseline replayed. Mend step 1 first.")
        raise failure(
            "compare.txt: on a hidden workload, continuous.py gets static_tps or speedup wrong.",
            None,
            "The strict rubric needs the baseline computed too, or read from static.txt.",
            evidence=Evidence.REPLAYED,
        )
    again, near = scripts.rerun_or_fail(attempt, proof), _same_requests(attempt)
    keys = _THROUGHPUTS if proof.own_costs else ["continuous_tps"]
    if all(again.gives(key, values[key], attempt.tolerance) for key in keys):
        return proof.finding if near is None else near
    # The slots may have been an option, or the throughput worked out from a count of steps.
    excused = attempt.may_take_options or "continuous_tps" not in again.labelled
    if not excused or near or proof.own_costs:
        raise scripts.differs(attempt, again, keys)
    return Finding(Evidence.RECOMPUTED if attempt.passed(2) else Evidence.UNVERIFIED)


STEP_4 = Step(
    4,
    "Speedup on the same requests",
    (
        files.readable(COMPARE),
        Rule(f"speedup >= {MIN_SPEEDUP}", _over_threshold),
        Rule("speedup is continuous_tps / static_tps", _is_quotient),
        Rule("static_tps agrees with step 2", _agrees_with_step_2),
        Rule("the speedup fits the workload", _same_requests),
        Rule("compare.txt comes from continuous.py", _comes_from_script),
    ),
)
