"""Steps 1 and 2: static batching."""

import math

from batchlab.kit import RECOMPUTED, REPLAYED, Evidence, Failed, Finding, Number
from batchlab.labs.batching import readings
from batchlab.labs.batching.messages import files, scripts
from batchlab.labs.batching.messages.scripts import Proof
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.readings import Span, Totals
from batchlab.labs.batching.results import STATIC, Output
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import BATCH_SIZE, STEP_MS, Model

# Up to a second a step, which is throughput in tokens per step, with room for prefill.
PLAUSIBLE_STEP_MS = Span(0.1, 2000)

_HOW = "Take 16 requests at a time, in file order, and run each batch until its longest ends."
_UTIL = "Utilisation is the output tokens over the steps times the slots."


def prove(work: BatchingWork) -> Proof:
    hidden = work.hidden
    outputs = scripts.outputs_or_fail(work, STATIC)
    for output in outputs:
        if work.is_reference(STATIC, output.values, hidden):
            return Proof(output)
        if not work.strict and _schedule_fits(work, output):
            return Proof(output)
    values, mistake, hint = outputs[0].values, None, _HOW
    if values and readings.steps_fit(hidden, values["total_steps"].value):
        if not _util_fits(work, hidden, values["slot_util"]):
            hint = _UTIL
            mistake = readings.utilisation_mistake(hidden, values["slot_util"], work.tolerance)
        elif _with_prompts(hidden).step_ms(values["throughput_tps"]).meets(Span(STEP_MS, STEP_MS)):
            mistake = Mistake.PROMPTS_COUNTED
    elif values and not readings.steps_fit(work.visible, values["total_steps"].value):
        mistake = readings.steps_mistake(hidden, values["total_steps"].value)
    raise scripts.wrong_on_hidden(work, STATIC, mistake, hint)


def own_step_ms(work: BatchingWork) -> float | None:
    """The step time that static.txt implies, as the student would have typed it."""
    values = work.handed_in_if_readable(STATIC)
    if not values:
        return None
    throughput = values["throughput_tps"]
    implied = readings.static_totals(work.visible)[0].step_ms(throughput).middle
    typed = typed_step_ms(work.visible, throughput)
    return typed or (implied if Span(implied, implied).meets(PLAUSIBLE_STEP_MS) else None)


def typed_step_ms(model: Model, throughput: Number) -> float | None:
    """A round step time that gives this static throughput, with prefill free or timed."""
    for totals in readings.static_totals(model)[:6]:
        span = totals.step_ms(throughput)
        unit = 0.5 if span.middle < 10 else 1 if span.middle < 100 else 50
        nearest = round(span.middle / unit) * unit
        if span.meets(Span(nearest, nearest)):
            return nearest
    return None


def _schedule_fits(work: BatchingWork, output: Output) -> bool:
    hidden = work.hidden
    if not any(readings.steps_fit(hidden, n.value) for n in output.candidates("total_steps")):
        return False
    # A percentage is a fault of the file, and costs step 2 alone.
    utils = output.labelled.get("slot_util", [])
    return not utils or any(
        _util_fits(work, hidden, util.scaled(scale)) for util in utils for scale in (1, 0.01)
    )


def _util_fits(work: BatchingWork, model: Model, util: Number) -> bool:
    shares = readings.utilisations(model)
    return util.value > 0 and any(util.near(share, work.tolerance) for share in shares)


def _with_prompts(model: Model) -> Totals:
    return Totals(model.output_tokens + model.prompt_tokens, model.static["total_steps"])


def why_util_is_over(work: BatchingWork, limit: float) -> Failed:
    values, model = work.handed_in(STATIC), work.visible
    util, steps = values["slot_util"], values["total_steps"].value
    mistake = None if readings.steps_fit(model, steps) else readings.steps_mistake(model, steps)
    mistake = mistake or readings.utilisation_mistake(model, util, work.tolerance)
    if not mistake and util.near(1):
        mistake = Mistake.IDLE_SLOTS
    return files.misfit(work, STATIC, ["slot_util"], mistake, _UTIL, f"is not under {limit}")


def check_fits_workload(work: BatchingWork) -> None:
    values, model = work.handed_in(STATIC), work.visible
    if work.is_reference(STATIC, values, model) and values["slot_util"].value > 0:
        return
    if not readings.steps_fit(model, values["total_steps"].value):
        mistake = scripts.cause_in_script(work, STATIC, prove)
        mistake = mistake or readings.steps_mistake(model, values["total_steps"].value)
        raise files.misfit(work, STATIC, ["total_steps"], mistake, _HOW)
    if not _util_fits(work, model, values["slot_util"]):
        mistake = readings.utilisation_mistake(model, values["slot_util"], work.tolerance)
        raise files.misfit(work, STATIC, ["slot_util"], mistake, _UTIL)
    throughput = values["throughput_tps"]
    implied = readings.static_totals(model)[0].step_ms(throughput)
    if not implied.meets(PLAUSIBLE_STEP_MS):
        thousandfold = any(typed_step_ms(model, throughput.scaled(by)) for by in (1000, 0.001))
        raise files.misfit(
            work,
            STATIC,
            ["throughput_tps"],
            Mistake.SECONDS if thousandfold else None,
            "Throughput is output tokens over simulated time, not over the script's own run time.",
            f"implies a step of {implied.middle:.3g} ms" if implied.high else "is not positive",
        )
    if work.strict and _with_prompts(model).step_ms(throughput).meets(Span(STEP_MS, STEP_MS)):
        raise files.misfit(work, STATIC, ["throughput_tps"], Mistake.PROMPTS_COUNTED, "")
    files.hold_to_reference(work, STATIC)


def _is_reference_throughout(work: BatchingWork, proof: Proof) -> bool:
    return work.is_reference(STATIC, work.handed_in(STATIC), work.visible) and work.is_reference(
        STATIC, proof.output.values, work.hidden
    )


def check_comes_from_script(work: BatchingWork) -> None:
    proof, values = scripts.proof_for_file(work, STATIC, prove, 1), work.handed_in(STATIC)
    if _is_reference_throughout(work, proof):
        return
    again = scripts.rerun_or_fail(work, proof)
    if not again.gives("total_steps", values["total_steps"], 0):
        raise scripts.differs(work, again, ["total_steps"])
    throughput = values["throughput_tps"]
    if again.gives("throughput_tps", throughput, work.tolerance):
        return
    # The step time may have been an option, or the throughput worked out by hand.
    is_round = typed_step_ms(work.visible, throughput) is not None
    if "throughput_tps" in again.labelled:
        excused = is_round and work.may_take_options
    else:
        excused = is_round or not _printed_throughputs(work, proof.output, again)
    if not excused:
        raise scripts.differs(work, again, ["throughput_tps"])


def _printed_throughputs(work: BatchingWork, hidden: Output, visible: Output) -> bool:
    """Whether some number under the student's own labels behaves as a throughput does."""
    return any(
        typed_step_ms(work.visible, number) and _follows(work, number, hidden)
        for number in visible.numbers
        if not any(_util_fits(work, work.visible, number.scaled(by)) for by in (1, 0.01))
    )


def _follows(work: BatchingWork, visible: Number, hidden: Output, prompts: bool = False) -> bool:
    """Whether one timing model and step time give both this throughput and a hidden one."""
    pairs = (
        [(_with_prompts(work.visible), _with_prompts(work.hidden))]
        if prompts
        else zip(*map(readings.static_totals, (work.visible, work.hidden)), strict=True)
    )
    return any(
        old.step_ms(visible).meets(new.step_ms(number, work.model_tolerance))
        for old, new in pairs
        for number in hidden.candidates("throughput_tps")
        if number.rounding < 0.02 * number.value
    )


def check_counts_output_tokens(work: BatchingWork) -> Finding:
    """Any step time is allowed, so only its change from one workload to the other can tell."""
    proof, visible = work.once(prove), work.visible
    if _is_reference_throughout(work, proof):
        return REPLAYED
    handed_in = work.handed_in(STATIC)["throughput_tps"]
    again = scripts.rerun_or_fail(work, proof)
    reproduced = again.gives("throughput_tps", handed_in, work.tolerance)
    before = again.labelled.get("throughput_tps", [handed_in])[0]
    if _follows(work, before, proof.output):
        return REPLAYED if reproduced else _own_step_time(again)
    if after := proof.output.labelled.get("throughput_tps"):
        if after[0].value == before.value:
            every_slot = before.near(1000 * BATCH_SIZE / STEP_MS) or before.near(BATCH_SIZE)
            raise failure(
                f"static.txt: {again.script} gives throughput_tps={before} whatever its input.",
                Mistake.IDLE_SLOTS if every_slot else Mistake.CONSTANTS,
                evidence=Evidence.REPLAYED,
            )
        counted = _drifts_with_prompts(work, before, after[0])
    else:
        counted = _follows(work, before, proof.output, prompts=True) or (
            _with_prompts(visible).step_ms(handed_in).meets(Span(STEP_MS, STEP_MS))
            and not typed_step_ms(visible, handed_in)
        )
    if counted:
        raise failure(
            f"static.txt: throughput_tps={handed_in} depends on the length of the prompts.",
            Mistake.PROMPTS_COUNTED,
            expected=files.reference(work, STATIC, ["throughput_tps"]),
            evidence=Evidence.REPLAYED,
        )
    if not after and typed_step_ms(visible, handed_in):
        return RECOMPUTED
    note = "The steps and the utilisation are right. No known timing model gives the throughput."
    return Finding(Evidence.UNVERIFIED, note)


def _own_step_time(again: Output) -> Finding:
    note = f"{again.script} is right, but its default step time is not the one in static.txt."
    return Finding(Evidence.UNVERIFIED, note)


def _drifts_with_prompts(work: BatchingWork, before: Number, after: Number) -> bool:
    """Whether the throughput moved at least half as far as counting prompts would move it."""
    if min(before.value, after.value) <= 0:
        return False
    old, new = work.visible, work.hidden
    honest = new.static["throughput_tps"] / old.static["throughput_tps"]
    counted = _with_prompts(new).throughput(STEP_MS) / _with_prompts(old).throughput(STEP_MS)
    return math.log(after.value / before.value / honest) / math.log(counted / honest) > 0.5
