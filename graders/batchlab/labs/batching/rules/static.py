"""Steps 1 and 2: static batching."""

import math

from batchlab.core.model import Evidence, Finding, Rule, Step
from batchlab.labs.batching import readings
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.readings import Span, Work
from batchlab.labs.batching.results import STATIC, Report
from batchlab.labs.batching.rules import files, scripts
from batchlab.labs.batching.rules.scripts import REPLAYED, Proof
from batchlab.readers.numbers import Number
from batchlab_reference.solutions.batching.model import BATCH_SIZE, STEP_MS, Model

MAX_SLOT_UTIL = 0.7
# Up to a second a step, which is throughput in tokens per step, with room for prefill.
PLAUSIBLE_STEP_MS = Span(0.1, 2000)

_HOW = "Take 16 requests at a time, in file order, and run each batch until its longest ends."
_UTIL = "Utilisation is the output tokens over the steps times the slots."


def prove(attempt: Attempt) -> Proof:
    hidden = attempt.hidden
    reports = scripts.reports_or_fail(attempt, STATIC)
    for report in reports:
        if attempt.is_reference(STATIC, report.values, hidden):
            return Proof(report)
        if not attempt.strict and _schedule_fits(attempt, report):
            return Proof(report)
    values, mistake, hint = reports[0].values, None, _HOW
    if values and readings.steps_fit(hidden, values["total_steps"].value):
        if not _util_fits(attempt, hidden, values["slot_util"]):
            hint = _UTIL
            mistake = readings.utilisation_mistake(hidden, values["slot_util"], attempt.tolerance)
        elif _with_prompts(hidden).step_ms(values["throughput_tps"]).meets(Span(STEP_MS, STEP_MS)):
            mistake = Mistake.PROMPTS_COUNTED
    elif values and not readings.steps_fit(attempt.visible, values["total_steps"].value):
        mistake = readings.steps_mistake(hidden, values["total_steps"].value)
    raise scripts.wrong_on_hidden(attempt, STATIC, mistake, hint)


def own_step_ms(attempt: Attempt) -> float | None:
    """The step time that static.txt implies, as the student would have typed it."""
    values = attempt.handed_in_if_readable(STATIC)
    if not values:
        return None
    throughput = values["throughput_tps"]
    implied = readings.static_works(attempt.visible)[0].step_ms(throughput).middle
    typed = typed_step_ms(attempt.visible, throughput)
    return typed or (implied if Span(implied, implied).meets(PLAUSIBLE_STEP_MS) else None)


def typed_step_ms(model: Model, throughput: Number) -> float | None:
    """A round step time that gives this static throughput, with prefill free or timed."""
    for work in readings.static_works(model)[:6]:
        span = work.step_ms(throughput)
        unit = 0.5 if span.middle < 10 else 1 if span.middle < 100 else 50
        nearest = round(span.middle / unit) * unit
        if span.meets(Span(nearest, nearest)):
            return nearest
    return None


def _schedule_fits(attempt: Attempt, report: Report) -> bool:
    hidden = attempt.hidden
    if not any(readings.steps_fit(hidden, n.value) for n in report.candidates("total_steps")):
        return False
    # A percentage is a fault of the file, and costs step 2 alone.
    utils = report.labelled.get("slot_util", [])
    return not utils or any(
        _util_fits(attempt, hidden, util.scaled(scale)) for util in utils for scale in (1, 0.01)
    )


def _util_fits(attempt: Attempt, model: Model, util: Number) -> bool:
    shares = readings.utilisations(model)
    return util.value > 0 and any(util.near(share, attempt.tolerance) for share in shares)


def _with_prompts(model: Model) -> Work:
    return Work(model.output_tokens + model.prompt_tokens, model.static["total_steps"])


def _under_threshold(attempt: Attempt) -> None:
    values, model = attempt.handed_in(STATIC), attempt.visible
    util = values["slot_util"]
    # A threshold that the right answer misses, as on some traces, is left to the later rules.
    if util.value >= MAX_SLOT_UTIL > model.static["slot_util"]:
        steps = values["total_steps"].value
        mistake = None if readings.steps_fit(model, steps) else readings.steps_mistake(model, steps)
        mistake = mistake or readings.utilisation_mistake(model, util, attempt.tolerance)
        if not mistake and util.near(1):
            mistake = Mistake.IDLE_SLOTS
        problem = f"is not under {MAX_SLOT_UTIL}"
        raise files.misfit(attempt, STATIC, ["slot_util"], mistake, _UTIL, problem)


def _fits_workload(attempt: Attempt) -> None:
    values, model = attempt.handed_in(STATIC), attempt.visible
    if attempt.is_reference(STATIC, values, model) and values["slot_util"].value > 0:
        return
    if not readings.steps_fit(model, values["total_steps"].value):
        mistake = scripts.cause_in_script(attempt, STATIC, prove)
        mistake = mistake or readings.steps_mistake(model, values["total_steps"].value)
        raise files.misfit(attempt, STATIC, ["total_steps"], mistake, _HOW)
    if not _util_fits(attempt, model, values["slot_util"]):
        mistake = readings.utilisation_mistake(model, values["slot_util"], attempt.tolerance)
        raise files.misfit(attempt, STATIC, ["slot_util"], mistake, _UTIL)
    throughput = values["throughput_tps"]
    implied = readings.static_works(model)[0].step_ms(throughput)
    if not implied.meets(PLAUSIBLE_STEP_MS):
        thousandfold = any(typed_step_ms(model, throughput.scaled(by)) for by in (1000, 0.001))
        raise files.misfit(
            attempt,
            STATIC,
            ["throughput_tps"],
            Mistake.SECONDS if thousandfold else None,
            "Throughput is output tokens over simulated time, not over the script's own run time.",
            f"implies a step of {implied.middle:.3g} ms" if implied.high else "is not positive",
        )
    if attempt.strict and _with_prompts(model).step_ms(throughput).meets(Span(STEP_MS, STEP_MS)):
        raise files.misfit(attempt, STATIC, ["throughput_tps"], Mistake.PROMPTS_COUNTED, "")
    files.hold_to_reference(attempt, STATIC)


def _is_reference_throughout(attempt: Attempt, proof: Proof) -> bool:
    return attempt.is_reference(
        STATIC, attempt.handed_in(STATIC), attempt.visible
    ) and attempt.is_reference(STATIC, proof.report.values, attempt.hidden)


def _comes_from_script(attempt: Attempt) -> None:
    proof, values = scripts.proof_for_file(attempt, STATIC, prove, 1), attempt.handed_in(STATIC)
    if _is_reference_throughout(attempt, proof):
        return
    again = scripts.rerun_or_fail(attempt, proof)
    if not again.gives("total_steps", values["total_steps"], 0):
        raise scripts.differs(attempt, again, ["total_steps"])
    throughput = values["throughput_tps"]
    if again.gives("throughput_tps", throughput, attempt.tolerance):
        return
    # The step time may have been an option, or the throughput worked out by hand.
    is_round = typed_step_ms(attempt.visible, throughput) is not None
    if "throughput_tps" in again.labelled:
        excused = is_round and attempt.may_take_options
    else:
        excused = is_round or not _printed_throughputs(attempt, proof.report, again)
    if not excused:
        raise scripts.differs(attempt, again, ["throughput_tps"])


def _printed_throughputs(attempt: Attempt, hidden: Report, visible: Report) -> bool:
    """Whether some number under the student's own labels behaves as a throughput does."""
    return any(
        typed_step_ms(attempt.visible, number) and _follows(attempt, number, hidden)
        for number in visible.numbers
        if not any(_util_fits(attempt, attempt.visible, number.scaled(by)) for by in (1, 0.01))
    )


def _follows(attempt: Attempt, visible: Number, hidden: Report, prompts: bool = False) -> bool:
    """Whether one timing model and step time give both this throughput and a hidden one."""
    pairs = (
        [(_with_prompts(attempt.visible), _with_prompts(attempt.hidden))]
        if prompts
        else zip(*map(readings.static_works, (attempt.visible, attempt.hidden)), strict=True)
    )
    return any(
        old.step_ms(visible).meets(new.step_ms(number, attempt.model_tolerance))
        for old, new in pairs
        for number in hidden.candidates("throughput_tps")
        if number.rounding < 0.02 * number.value
    )


def _counts_output_tokens(attempt: Attempt) -> Finding:
    """Any step time is allowed, so only its change from one workload to the other can tell."""
    proof, visible = attempt.once(prove), attempt.visible
    if _is_reference_throughout(attempt, proof):
        return REPLAYED
    handed_in = attempt.handed_in(STATIC)["throughput_tps"]
    again = scripts.rerun_or_fail(attempt, proof)
    reproduced = again.gives("throughput_tps", handed_in, attempt.tolerance)
    before = again.labelled.get("throughput_tps", [handed_in])[0]
    if _follows(attempt, before, proof.report):
        return REPLAYED if reproduced else _own_step_time(again)
    if after := proof.report.labelled.get("throughput_tps"):
        if after[0].value == before.value:
            every_slot = before.near(1000 * BATCH_SIZE / STEP_MS) or before.near(BATCH_SIZE)
            raise failure(
                f"static.txt: {again.script} gives throughput_tps={before} whatever its input.",
                Mistake.IDLE_SLOTS if every_slot else Mistake.CONSTANTS,
                evidence=Evidence.REPLAYED,
            )
        counted = _drifts_with_prompts(attempt, before, after[0])
    else:
        counted = _follows(attempt, before, proof.report, prompts=True) or (
            _with_prompts(visible).step_ms(handed_in).meets(Span(STEP_MS, STEP_MS))
            and not typed_step_ms(visible, handed_in)
        )
    if counted:
        raise failure(
            f"static.txt: throughput_tps={handed_in} depends on the length of the prompts.",
            Mistake.PROMPTS_COUNTED,
            expected=files.reference(attempt, STATIC, ["throughput_tps"]),
            evidence=Evidence.REPLAYED,
        )
    if not after and typed_step_ms(visible, handed_in):
        return Finding(Evidence.RECOMPUTED)
    note = "The steps and the utilisation are right. No known timing model gives the throughput."
    return Finding(Evidence.UNVERIFIED, note)


def _own_step_time(again: Report) -> Finding:
    note = f"{again.script} is right, but its default step time is not the one in static.txt."
    return Finding(Evidence.UNVERIFIED, note)


def _drifts_with_prompts(attempt: Attempt, before: Number, after: Number) -> bool:
    """Whether the throughput moved at least half as far as counting prompts would move it."""
    if min(before.value, after.value) <= 0:
        return False
    old, new = attempt.visible, attempt.hidden
    honest = new.static["throughput_tps"] / old.static["throughput_tps"]
    counted = _with_prompts(new).throughput(STEP_MS) / _with_prompts(old).throughput(STEP_MS)
    return math.log(after.value / before.value / honest) / math.log(counted / honest) > 0.5


STEP_1 = Step(1, "Static batching", (scripts.runs(STATIC), scripts.right_on_hidden(STATIC, prove)))
STEP_2 = Step(
    2,
    "Slot utilisation of static batching",
    (
        files.readable(STATIC),
        Rule(f"slot_util < {MAX_SLOT_UTIL}", _under_threshold),
        Rule("static.txt fits the workload", _fits_workload),
        Rule("static.txt comes from static.py", _comes_from_script),
        Rule("throughput counts output tokens only", _counts_output_tokens),
    ),
)
