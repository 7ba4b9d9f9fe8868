"""Step 8 on designed workloads, where the answer does not depend on how prefill is modelled."""

import math
from collections.abc import Iterable
from functools import cached_property

from batchlab.kit import Evidence, Failed, printable
from batchlab.labs.batching.designed import Designs
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import TUNE, Output
from batchlab.labs.batching.ttft_models import Models
from batchlab.labs.batching.work import BatchingWork, NoResult
from batchlab.labs.batching.workloads import SIZE
from batchlab_reference.simulator.requests import Requests
from batchlab_reference.solutions.batching.model import (
    MAX_NUM_SEQS,
    PREFILL_MS_PER_TOKEN,
    TARGET_TTFT_MS,
    Model,
)

_, _CLIENTS, _THROUGHPUT = TUNE.fields
_TOKENS_IN_TARGET = round(TARGET_TTFT_MS / PREFILL_MS_PER_TOKEN)
_TOO_LONG = _TOKENS_IN_TARGET + 100


class TuningReplays:
    def __init__(self, work: BatchingWork, writer: Output, models: Models) -> None:
        self.work, self.writer, self.models = work, writer, models
        self.designs = Designs(work.task.hidden_seed)
        self.claimed = int(work.handed_in(TUNE)[_CLIENTS].value)

    def confirm(self) -> bool:
        """Whether the script is shown to be right. Raises if it is shown to be wrong."""
        self._check_throughput_is_at_the_answer()
        if self.claimed in (*self.models.slot_bound, len(self.work.visible.requests)):
            return (
                self._heeds_the_tail() and self._heeds_the_end_of_a_burst() and self._is_bounded()
            )
        # Only an unusual workload has an answer that leaves no room to ask.
        return 3 <= self.claimed < SIZE and self._heeds_the_tail() and self._is_the_largest()

    def _heeds_the_tail(self) -> bool:
        """With four prompts too long for the target, no concurrency meets it by the p99."""
        found = self._with_too_long((0, 1, 98, 99))
        return found < 2 or self._fail_unless_by_chance(found)

    def _heeds_the_end_of_a_burst(self) -> bool:
        """A script that sends one burst stops at the ninth prompt, or spares that one."""
        found = self._with_too_long((8, 9, 98, 99))
        return found <= 10 or self._fail_unless_by_chance(found)

    def _fail_unless_by_chance(self, found: int) -> bool:
        # A small answer is then a default. A large one comes of prefill that takes no time.
        if found == self._with_too_long(range(SIZE)):
            return found <= 2
        # A short random draw may miss the long prompts, but seldom gives the mean's answer twice.
        if self._draws and not all(map(self._is_by_the_mean, (10, 14))):
            return False
        situation = "four prompts miss the target even alone"
        # One prompt in 25 is that long, so a mean allows over 10 clients, and a p95 about 5.
        mistake = Mistake.MEAN_FOR_P99 if found > 10 else Mistake.PERCENTILE
        raise self._failure(situation, found, mistake)

    def _is_by_the_mean(self, gap: int) -> bool:
        """With one prompt in `gap` too long, a mean allows about that many clients, or more."""
        return 0.7 * gap < self._with_too_long(range(gap // 2, SIZE, gap))

    @cached_property
    def _draws(self) -> bool:
        """Whether the script may serve the requests in random order."""
        if not self.work.may_draw_requests(self.writer.script):
            return False
        return (
            not self.claimed <= (self._clients(self._spaced(self.claimed)) or 0) <= self.claimed + 1
        )

    def _is_bounded(self) -> bool:
        """Where prefill does not limit the answer, the slots or the list do."""
        light = self.designs.alike(1, self.designs.reply)
        found = self._answer(light)
        if found == MAX_NUM_SEQS + 1:
            # The p99 of one burst may spare the 33rd request. Such a run never gets to these.
            if self._with_too_long(range(SIZE - 4, SIZE)) == 1:
                raise self._failure("no concurrency meets the target", 1, Mistake.FIRST_MISS)
            return not self._with_too_long(range(SIZE)) and self._throughput_fits(light)
        return found in (MAX_NUM_SEQS, SIZE) and self._throughput_fits(light)

    def _is_the_largest(self) -> bool:
        claimed, designs = self.claimed, self.designs
        # Equal prompts, of which one more than claimed just fit.
        budget_ms = TARGET_TTFT_MS - max(self.models.ttft_step_times)
        prompt = int(budget_ms / PREFILL_MS_PER_TOKEN / (claimed + 1.1))
        equal = designs.alike(prompt, designs.reply)
        found = self._answer(equal)
        if found * prompt > 1.3 * _TOKENS_IN_TARGET and not self._heeds_the_end_of_a_burst():
            return False
        tries_each = found == claimed + 1 or self._tries_each(found, prompt)
        return self._stops_at_the_last_that_fits() and tries_each and self._throughput_fits(equal)

    def _tries_each(self, found: int, prompt: int) -> bool:
        """Chunks change how many prompts fit, but two big ones never do."""
        claimed = self.claimed
        first, second = (self._answer(self._spaced(gap)) for gap in (claimed, claimed + 1))
        if first == claimed and second in (claimed, claimed + 2):
            # Had the model's own costs or traffic set that answer, other lengths would move it.
            other = self.designs.spaced_prompts(claimed + 1, 300)
            by_twos = second > claimed and self._alone() != 1
            if (second == claimed or by_twos) and self._clients(other) == second:
                situation = f"{claimed + 1} clients is the answer"
                raise self._failure(situation, second, Mistake.NOT_MAXIMAL)
        # A p99 may spare the few requests that come after the second big prompt.
        if not (claimed <= first <= second <= claimed + 5 or (first > 1 and self._draws)):
            return False
        seen = {claimed, first, second, found}
        if any(n + 1 in seen for n in seen if n > 4):
            return True
        # However prefill is modelled, the same tokens in one more prompt fit as well.
        smaller = self.designs.alike(max(found * prompt // (found + 1), 1), self.designs.reply)
        return self._answer(smaller) == found + 1

    def _stops_at_the_last_that_fits(self) -> bool:
        """With only big prompts, one client meets the target and two do not."""
        alone, big = self._alone(), self.designs.big_prompt
        if alone == 2:
            # The p99 of one burst of two may be its smaller value. That would answer more here.
            later = self._clients(self.designs.big_prompts(range(2, SIZE), big))
            if later == 2 and (not self._draws or self._with_too_long(range(SIZE))):
                situation = "any two prompts together miss the target"
                raise self._failure(situation, alone, Mistake.FIRST_MISS)
            return later == 4 and not self._with_too_long(range(SIZE))
        # A sweep may begin above 1, but not if it can answer 1. A model may find a prompt too big.
        if alone == 0 and self._answer(self._spaced(self.claimed)) > 2:
            in_pairs = self.designs.big_prompts(range(SIZE), 1350)
            if self._clients(in_pairs) == 1:
                raise self._failure("one client meets the target", 0, Mistake.NOT_MAXIMAL)
        return alone == 1

    def _check_throughput_is_at_the_answer(self) -> None:
        again = self.work.rerun(self.writer)
        runs = [(self.work.visible, again and again.values), (self.work.hidden, self.writer.values)]

        def is_at(offset: int) -> bool:
            return all(
                values
                and 0 < (count := int(values[_CLIENTS].value) + offset) <= len(model.requests)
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
        iterations = math.ceil(SIZE / min(count, MAX_NUM_SEQS)) * self.designs.reply
        for step_ms in self.models.step_times:
            least = model.throughput(iterations, step_ms, model.prefill_ms)
            # With uneven replies some clients end early, so no real run reaches the ceiling.
            is_ceiling = claimed.near(1000 * self.claimed / step_ms)
            if 0.9 * least < found < 1010 * count / step_ms and not is_ceiling:
                return True
        # With an open loop, the rate sets the throughput.
        return self.claimed in self.models.slot_bound and any(
            math.isclose(found, rps * self.designs.reply, rel_tol=0.25) for rps in (5, 10)
        )

    def _spaced(self, gap: int) -> Requests:
        return self.designs.spaced_prompts(gap)

    def _alone(self) -> int | None:
        return self._clients(self.designs.big_prompts(range(SIZE), self.designs.big_prompt))

    def _with_too_long(self, places: Iterable[int]) -> int:
        return self._clients(self.designs.big_prompts(places, _TOO_LONG)) or 0

    def _clients(self, requests: Requests) -> int | None:
        """None if it gives no answer, as many scripts do when no concurrency meets the target."""
        values = self.work.on_designed(self.writer, requests)
        return int(values[_CLIENTS].value) if values else None

    def _answer(self, requests: Requests) -> int:
        if (clients := self._clients(requests)) is None:
            raise NoResult
        return clients

    def _failure(self, situation: str, answer: int, mistake: Mistake) -> Failed:
        script = printable(self.writer.script)
        problem = f"tune.txt: on a workload where {situation}, {script} answers {answer}."
        return failure(problem, mistake, evidence=Evidence.REPLAYED)
