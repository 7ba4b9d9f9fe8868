"""Step 4: the two methods compared on the same requests."""

from contextlib import suppress

from batchlab.kit import Blocked, Evidence, Failed, Finding
from batchlab.labs.batching import readings
from batchlab.labs.batching.messages import files, scripts
from batchlab.labs.batching.messages.continuous import HOW, NEAR_A_READING, prove
from batchlab.labs.batching.messages.static import PLAUSIBLE_STEP_MS
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.readings import Comparison
from batchlab.labs.batching.results import COMPARE, STATIC
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.errors import InputError

_THROUGHPUTS = ["static_tps", "continuous_tps"]


def _match(work: BatchingWork, table: list[Comparison], slack: float) -> Comparison | None:
    values = work.handed_in(COMPARE)
    for comparison in table:
        before = comparison.static.step_ms(values["static_tps"])
        if comparison.continuous.step_ms(values["continuous_tps"], slack).meets(before):
            return comparison
    return None


def _known_mistake(work: BatchingWork) -> Mistake | None:
    found = _match(work, readings.mistaken_comparisons(work.visible), work.model_tolerance)
    return found.mistake if found else None


def _wait_if_step_2_is_to_blame(work: BatchingWork) -> None:
    """A wrong baseline that was carried over from static.txt is one mistake, not two."""
    static, values = work.handed_in_if_readable(STATIC), work.handed_in(COMPARE)
    if work.passed(2) or not work.passed(3) or not static:
        return
    again = work.rerun(work.once(prove).output)
    if (
        values["static_tps"].agrees(static["throughput_tps"], work.tolerance)
        and again
        and again.gives("continuous_tps", values["continuous_tps"], work.tolerance)
    ):
        raise Blocked("compare.txt takes its baseline from static batching. Mend step 2 first.")


def why_it_is_under(work: BatchingWork, least: float) -> Failed:
    check_quotient(work)
    _wait_if_step_2_is_to_blame(work)
    mistake = _known_mistake(work) or scripts.cause_in_script(work, COMPARE, prove)
    return files.misfit(work, COMPARE, ["speedup"], mistake, HOW, f"is under {least}")


def check_quotient(work: BatchingWork) -> None:
    values = work.handed_in(COMPARE)
    before, after, speedup = values["static_tps"], values["continuous_tps"], values["speedup"]
    if min(before.value - before.rounding, after.value - after.rounding) <= 0:
        raise Failed(f"compare.txt: {files.shown(values, _THROUGHPUTS)} must both be positive.")
    low = (after.value - after.rounding) / (before.value + before.rounding)
    high = (after.value + after.rounding) / (before.value - before.rounding)
    if not speedup.near(min(max(speedup.value, low), high), work.tolerance):
        quotient = after.value / before.value
        percent = any(speedup.near(100 * gain, work.tolerance) for gain in (quotient, quotient - 1))
        raise Failed(
            f"compare.txt: speedup={speedup} is not continuous_tps / static_tps "
            f"({after} / {before})." + " Give the ratio, not a percentage." * percent,
            Mistake.PERCENTAGE if percent else None,
            f"speedup={quotient:.4g}",
        )


def check_fits_workload(work: BatchingWork) -> Finding | None:
    values, model = work.handed_in(COMPARE), work.visible
    if work.is_reference(COMPARE, values, model):
        return None
    if not readings.static_totals(model)[0].step_ms(values["static_tps"]).meets(PLAUSIBLE_STEP_MS):
        problem = "implies no plausible step time"
        raise files.misfit(work, COMPARE, ["static_tps"], Mistake.SECONDS, "", problem)
    honest = readings.honest_comparisons(model)
    exact = _match(work, honest, work.model_tolerance)
    with suppress(Failed, InputError):
        exact = exact or (honest[0] if work.once(prove).own_costs else None)
    mistake = None if exact else _known_mistake(work)
    near = _match(work, honest, work.tolerances["timing_model"])
    if not exact and (mistake or not near):
        _wait_if_step_2_is_to_blame(work)
        raise files.misfit(
            work,
            COMPARE,
            ["speedup"],
            scripts.cause_in_script(work, COMPARE, prove) or mistake,
            "Do both methods serve the same requests to their end, at the same step time?",
            "is not what this workload gives with 16 slots, 32, or no limit",
        )
    files.hold_to_reference(work, COMPARE)
    return None if exact else NEAR_A_READING


def check_comes_from_script(work: BatchingWork) -> Finding:
    proof, values = scripts.proof_for_file(work, COMPARE, prove, 3), work.handed_in(COMPARE)
    if work.is_reference(COMPARE, proof.output.values, work.hidden):
        if work.is_reference(COMPARE, values, work.visible):
            return proof.finding
    elif work.strict:
        if not work.passed(1):
            raise Blocked("compare.txt needs the static baseline replayed. Mend step 1 first.")
        raise failure(
            "compare.txt: on a hidden workload, continuous.py gets static_tps or speedup wrong.",
            None,
            "The strict rubric needs the baseline computed too, or read from static.txt.",
            evidence=Evidence.REPLAYED,
        )
    again, near = scripts.rerun_or_fail(work, proof), check_fits_workload(work)
    keys = _THROUGHPUTS if proof.own_costs else ["continuous_tps"]
    if all(again.gives(key, values[key], work.tolerance) for key in keys):
        return proof.finding if near is None else near
    # The slots may have been an option, or the throughput worked out from a count of steps.
    excused = work.may_take_options or "continuous_tps" not in again.labelled
    if not excused or near or proof.own_costs:
        raise scripts.differs(work, again, keys)
    return Finding(Evidence.RECOMPUTED if work.passed(2) else Evidence.UNVERIFIED)
