"""Steps 1 and 2: static batching."""

import math

from batchlab.kit import RECOMPUTED, REPLAYED, Evidence, Failed, Finding, Number
from batchlab.labs.batching import readings
from batchlab.labs.batching.mistakes import Mistake, replay_failure
from batchlab.labs.batching.readings import LAB_STEP_MS, round_step_ms, steps_fit, with_prompts
from batchlab.labs.batching.results import STATIC, Output
from batchlab.labs.batching.scripts import Script
from batchlab.labs.batching.work import BatchingWork, other_numbers
from batchlab_reference.solutions.batching.model import BATCH_SIZE, STEP_MS, Model

_STEPS, _THROUGHPUT, _UTIL = STATIC.fields
_HOW = "Take 16 requests at a time, in file order, and run each batch until its longest ends."
_HOW_UTIL = "Utilisation is the output tokens over the steps times the slots."


class StaticScript(Script):
    result = STATIC

    def _find_right_output(self) -> Output | None:
        return next(filter(self._is_right, self.outputs), None)

    def _is_right(self, output: Output) -> bool:
        work, hidden = self.work, self.work.hidden
        if work.is_reference(STATIC, output.values, hidden):
            return True
        if work.strict or not any(steps_fit(hidden, n.value) for n in output.candidates(_STEPS)):
            return False
        # A percentage is a fault of the file, and costs step 2 alone.
        utils = output.labelled.get(_UTIL, [])
        return not utils or any(self._is_a_utilisation(hidden, util, 0.01) for util in utils)

    def _is_a_utilisation(self, model: Model, number: Number, or_times: float = 1) -> bool:
        return number.value > 0 and any(
            number.scaled(scale).near(share, self.work.tolerance)
            for share in readings.utilisations(model)
            for scale in (1, or_times)
        )

    def _diagnose(self) -> tuple[Mistake | None, str]:
        work, hidden, values = self.work, self.work.hidden, self.outputs[0].values
        if not values:
            return None, _HOW
        if not steps_fit(hidden, steps := values[_STEPS].value):
            is_stale = steps_fit(work.visible, steps)
            return None if is_stale else readings.steps_mistake(hidden, steps), _HOW
        if not self._is_a_utilisation(hidden, values[_UTIL]):
            return readings.utilisation_mistake(hidden, values[_UTIL], work.tolerance), _HOW_UTIL
        counted = _counts_prompts(hidden, values[_THROUGHPUT])
        return Mistake.PROMPTS_COUNTED if counted else None, _HOW

    @property
    def _handed_in(self) -> Number:
        return self.work.handed_in(STATIC)[_THROUGHPUT]

    @property
    def _has_a_round_step(self) -> bool:
        return round_step_ms(self.work.visible, self._handed_in) is not None

    def may_give_another_throughput(self) -> bool:
        """The step time may have been an option, or the throughput worked out by hand."""
        if _THROUGHPUT in self.on_visible.labelled:
            return self._has_a_round_step and self.work.may_take_options
        return self._has_a_round_step or not self._prints_a_throughput()

    def _prints_a_throughput(self) -> bool:
        """Whether some number under the student's own labels behaves as a throughput does."""
        model = self.work.visible
        return any(
            round_step_ms(model, number) and self.keeps_its_step_time(number)
            for number in self.on_visible.numbers
            if not self._is_a_utilisation(model, number, 0.01)
        )

    def throughputs(self) -> tuple[Number, Number | None]:
        """On the visible workload, and on the hidden one if the script labels it."""
        visible = self.on_visible.labelled.get(_THROUGHPUT, [self._handed_in])[0]
        return visible, next(iter(self.on_hidden.labelled.get(_THROUGHPUT, [])), None)

    def keeps_its_step_time(self, visible: Number, counting_prompts: bool = False) -> bool:
        """Whether one timing model and step time give both this throughput and a hidden one."""
        old_runs, new_runs = (
            [with_prompts(model)] if counting_prompts else readings.static_totals(model)
            for model in (self.work.visible, self.work.hidden)
        )
        return any(
            old.step_ms(visible).overlaps(new.step_ms(number, self.work.model_tolerance))
            for old, new in zip(old_runs, new_runs, strict=True)
            for number in self.on_hidden.candidates(_THROUGHPUT)
            if number.rounding < 0.02 * number.value
        )

    def drift_with_prompts(self) -> float:
        """How the throughput moves between workloads: 0 as it should, 1 if prompts are counted."""
        (before, after), old, new = self.throughputs(), self.work.visible, self.work.hidden
        if not after:
            return self.keeps_its_step_time(before, counting_prompts=True) or (
                _counts_prompts(old, self._handed_in) and not self._has_a_round_step
            )
        if min(before.value, after.value) <= 0:
            return 0
        honest = new.static[_THROUGHPUT] / old.static[_THROUGHPUT]
        counted = with_prompts(new).throughput(STEP_MS) / with_prompts(old).throughput(STEP_MS)
        return math.log(after.value / before.value / honest) / math.log(counted / honest)

    def why_constant(self, throughput: Number) -> Failed:
        every_slot = throughput.near(1000 * BATCH_SIZE / STEP_MS) or throughput.near(BATCH_SIZE)
        return replay_failure(
            f"static.txt: {self.on_visible.script} gives throughput_tps={throughput} whatever its "
            "input.",
            Mistake.IDLE_SLOTS if every_slot else Mistake.CONSTANTS,
        )

    def why_it_drifts(self) -> Failed:
        return replay_failure(
            f"static.txt: throughput_tps={self._handed_in} depends on the length of the prompts.",
            Mistake.PROMPTS_COUNTED,
            expected=self.work.reference(STATIC, [_THROUGHPUT]),
        )

    def finding_for_known_timing(self) -> Finding:
        again = self.on_visible
        if again.gives(_THROUGHPUT, self._handed_in, self.work.tolerance):
            return self.work.unless_contradicted(again, REPLAYED)
        note = f"{again.script} is right, but its default step time is not the one in static.txt."
        return Finding(Evidence.UNVERIFIED, note)

    def finding_for_unknown_timing(self) -> Finding:
        if _THROUGHPUT not in self.on_hidden.labelled and self._has_a_round_step:
            again = self.on_visible
            if again.gives(_THROUGHPUT, self._handed_in, self.work.tolerance) or not (
                again.names_a_throughput or self._prints_a_throughput()
            ):
                return self.work.unless_contradicted(again, RECOMPUTED)
            return other_numbers(again, "another throughput")
        return Finding(
            Evidence.UNVERIFIED,
            "The steps and the utilisation are right. No known timing model gives the throughput.",
        )


def _counts_prompts(model: Model, throughput: Number) -> bool:
    """Whether that mistake gives this throughput at the lab's own step time."""
    return with_prompts(model).step_ms(throughput).overlaps(LAB_STEP_MS)


def why_util_is_over(work: BatchingWork, limit: float) -> Failed:
    values, model = work.handed_in(STATIC), work.visible
    util, steps = values[_UTIL], values[_STEPS].value
    mistake = None if steps_fit(model, steps) else readings.steps_mistake(model, steps)
    mistake = mistake or readings.utilisation_mistake(model, util, work.tolerance)
    if not mistake and util.near(1):
        mistake = Mistake.IDLE_SLOTS
    return work.misfit(STATIC, [_UTIL], mistake, _HOW_UTIL, f"is not under {limit}")


def why_steps_are_wrong(work: BatchingWork) -> Failed:
    mistake = work.once(StaticScript).mistake_behind_file()
    mistake = mistake or readings.steps_mistake(work.visible, work.handed_in(STATIC)[_STEPS].value)
    return work.misfit(STATIC, [_STEPS], mistake, _HOW)


def why_util_is_wrong(work: BatchingWork) -> Failed:
    util = work.handed_in(STATIC)[_UTIL]
    mistake = readings.utilisation_mistake(work.visible, util, work.tolerance)
    return work.misfit(STATIC, [_UTIL], mistake, _HOW_UTIL)


def why_step_time_is_implausible(work: BatchingWork) -> Failed:
    throughput = work.handed_in(STATIC)[_THROUGHPUT]
    implied = readings.implied_step_ms(work.visible, throughput)
    thousandfold = any(round_step_ms(work.visible, throughput.scaled(by)) for by in (1000, 0.001))
    return work.misfit(
        STATIC,
        [_THROUGHPUT],
        Mistake.SECONDS if thousandfold else None,
        "Throughput is output tokens over simulated time, not over the script's own run time.",
        f"implies a step of {implied.middle:.3g} ms" if implied.high else "is not positive",
    )


def why_not_the_reference(work: BatchingWork) -> Failed:
    if _counts_prompts(work.visible, work.handed_in(STATIC)[_THROUGHPUT]):
        return work.misfit(STATIC, [_THROUGHPUT], Mistake.PROMPTS_COUNTED)
    return work.why_not_the_reference(STATIC)
