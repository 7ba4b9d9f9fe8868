"""Step 8 on designed workloads, where the answer does not depend on how prefill is modelled."""

import math

from batchlab.kit import Evidence, Failed, printable
from batchlab.labs.batching.designed import Designs
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import TUNE, Output
from batchlab.labs.batching.ttft_models import Models
from batchlab.labs.batching.work import BatchingWork, NoResult
from batchlab.labs.batching.workloads import SIZE
from batchlab_reference.simulator.requests import Requests
from batchlab_reference.solutions.batching.model import PREFILL_MS_PER_TOKEN, TARGET_TTFT_MS, Model

_, _CLIENTS, _THROUGHPUT = TUNE.fields
_TOKENS_IN_TARGET = round(TARGET_TTFT_MS / PREFILL_MS_PER_TOKEN)
_TOO_LONG = _TOKENS_IN_TARGET + 100


class TuningReplays:
    def __init__(self, work: BatchingWork, writer: Output, models: Models) -> None:
        self.work, self.writer, self.models = work, writer, models
        self.designs = Designs(work.task.hidden_seed)
        self.claimed = int(work.handed_in(TUNE)[_CLIENTS].value)
        self.draws = work.may_draw_requests(writer.script)

    def confirm(self) -> bool:
        """Whether the script is shown to be right. Raises if it is shown to be wrong."""
        self._check_throughput_is_at_the_answer()
        if self.claimed >= self.models.slot_bound.start:
            return self._confirm_without_sharing()
        if self.claimed < 3:
            raise NoResult  # Only an unusual workload gets here, and leaves no room to ask.
        return self._confirm_with_sharing()

    def _confirm_with_sharing(self) -> bool:
        claimed, designs = self.claimed, self.designs
        # The answer is the gap, or one more where the p99 spares the one request that is late.
        spaced = [designs.spaced_prompts(gap, designs.big_prompt) for gap in (claimed, claimed + 1)]
        first, second = map(self._answer, spaced)
        extra = first - claimed if second == first + 1 else None
        if first >= claimed + 3 and second > claimed + 3:
            self._check_the_tail_counts(spaced[0])
        if first == claimed and second in (claimed, claimed + 2):
            # Had the model's own costs set that answer, a bigger prompt would move it.
            bigger = designs.spaced_prompts(claimed + 1, designs.big_prompt + 300)
            if self._clients(bigger) == second:
                situation = f"{claimed + 1} clients is the answer"
                raise self._skips(situation)

        all_big = designs.big_prompts(range(SIZE), designs.big_prompt)
        alone = self._clients(all_big)
        if extra == -1 and not alone:
            raise self._failure(f"{claimed} clients meet the target", first, Mistake.NOT_MAXIMAL)
        if self.draws and first < claimed - 1:
            extra = self._extra_in_any_order()
        if extra in (1, 2) and alone == 2:
            # A p99 of one burst of two may be its smaller value. That would answer more here.
            later = designs.big_prompts(range(2, SIZE), designs.big_prompt)
            if self._clients(later) == 2:
                situation = "any two prompts together miss the target"
                raise self._failure(situation, alone, Mistake.MISSES_TARGET)
        if alone is None:
            raise NoResult
        return extra in (0, 1) and alone == 1 and self._throughput_fits(spaced[0])

    def _extra_in_any_order(self) -> int | None:
        """For requests drawn at random: equal prompts, of which one more than claimed just fit."""
        fit = self.claimed + 1
        for step_ms in self.models.ttft_step_times:
            prompt = int((TARGET_TTFT_MS - step_ms) / PREFILL_MS_PER_TOKEN / (fit + 0.1))
            extra = self._answer(self.designs.alike(prompt, self.designs.reply)) - fit
            if extra in (0, 1):
                return extra
        return None

    def _confirm_without_sharing(self) -> bool:
        """The slots or the list bound the answer, so only a request's own prompt can move it."""
        if self._check_the_tail_counts(None):
            return False
        light = self.designs.alike(1, self.designs.reply)
        bounded = self._answer(light) in (*self.models.slot_bound, SIZE)
        return bounded and self._throughput_fits(light)

    def _check_the_tail_counts(self, spaced: Requests | None) -> bool:
        """Whether it finds an answer though over 1% of the prompts miss the target alone."""
        few = self.designs.big_prompts((0, 50, 98, 99), _TOO_LONG)
        if self.draws and not spaced:
            few = self.designs.big_prompts(range(0, SIZE, 5), _TOO_LONG)
        found = self._clients(few) or 0
        if found < 2:
            return False
        # A short draw may miss the long prompts, so its answers must also be those of a mean.
        by_chance = self.draws and not (
            self._is_by_the_mean(few) and self._is_by_the_mean(spaced) if spaced else found >= 30
        )
        # A script may give some default when nothing meets the target.
        if not by_chance and self._clients(self.designs.big_prompts(range(SIZE), _TOO_LONG)) != found:
            situation = "several prompts miss the target even alone"
            raise self._failure(situation, found, Mistake.MEAN_FOR_P99)
        return True

    def _is_by_the_mean(self, requests: Requests) -> bool:
        """So many mean prompts fit in the target, or twice as many if they take turns."""
        share = self._answer(requests) * Model(requests).prompt_tokens / SIZE / _TOKENS_IN_TARGET
        return 0.8 < share < 1.1 or 1.6 < share < 2.1

    def _check_throughput_is_at_the_answer(self) -> None:
        again = self.work.rerun(self.writer)
        runs = [(self.work.visible, again and again.values), (self.work.hidden, self.writer.values)]

        def is_at(offset: int) -> bool:
            return all(
                values
                and (count := int(values[_CLIENTS].value) + offset) > 0
                and any(map(values[_THROUGHPUT].near, self.models.on(model).throughputs(count)))
                for model, values in runs
            )

        if not is_at(0) and (is_at(1) or is_at(-1)):
            raise failure(
                f"tune.txt: on two workloads, {printable(self.writer.script)} gives the throughput "
                "of a concurrency one away from its answer.",
                Mistake.OTHER_RUN,
                evidence=Evidence.REPLAYED,
            )

    def _throughput_fits(self, requests: Requests) -> bool:
        """Equal replies end together, so that bursts and a closed loop take the same time."""
        values, model = self.work.on_designed(self.writer, requests), Model(requests)
        if not values or (count := min(self._answer(requests), SIZE)) < 1:
            return False
        found, claimed = values[_THROUGHPUT].value, self.work.handed_in(TUNE)[_THROUGHPUT]
        iterations = math.ceil(SIZE / count) * self.designs.reply
        for step_ms in self.models.step_times:
            least, most = model.throughput(iterations, step_ms, model.prefill_ms), 1000 * count / step_ms
            # With uneven replies some clients end early, so no run reaches the ceiling itself.
            if 0.93 * least < found < 1.01 * most and not claimed.near(1000 * self.claimed / step_ms):
                return True
        # With an open loop, the rate sets the throughput.
        return self.claimed >= self.models.slot_bound.start and any(
            math.isclose(found, rps * self.designs.reply, rel_tol=0.25) for rps in (5, 10)
        )

    def _clients(self, requests: Requests) -> int | None:
        """None if it gives no answer, as many scripts do when no concurrency meets the target."""
        values = self.work.on_designed(self.writer, requests)
        return int(values[_CLIENTS].value) if values else None

    def _answer(self, requests: Requests) -> int:
        if (clients := self._clients(requests)) is None:
            raise NoResult
        return clients

    def _skips(self, situation: str) -> Failed:
        return Failed(
            f"tune.txt: on a workload where {situation}, {printable(self.writer.script)} does not "
            "find it. Try every concurrency, and keep the largest that meets the target.",
            Mistake.NOT_MAXIMAL,
            evidence=Evidence.REPLAYED,
        )

    def _failure(self, situation: str, answer: int, mistake: Mistake) -> Failed:
        script = printable(self.writer.script)
        problem = f"tune.txt: on a workload where {situation}, {script} answers {answer}."
        return failure(problem, mistake, evidence=Evidence.REPLAYED)
