"""Two kinds of answer: a figure that was measured, and settings that the simulator tries out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from batchlab.kit import Figure, Labelled, Miss
from batchlab_reference.solutions.diagnosis.model import (
    DiagnosisCase,
    best_run,
    job_limits,
    run_job,
)

USUAL_TOLERANCE = 0.1
SHARE_OF_BEST = 0.9

_PER_TOKEN = re.compile(r" ?(?:/ ?|\bper |\ban? )(?:prompt )?(?:tok|step)\w*", re.IGNORECASE)
_LEAST_BUDGET = 32
SETTINGS = {"max_num_seqs": ("seqs", "slots"), "max_num_batched_tokens": ("tokens", "budget")}


@dataclass(frozen=True, kw_only=True)
class Measured(Figure):
    hint: str
    """For a wrong answer that no known slip explains."""
    tolerance_share: float = 1

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        tolerance *= self.tolerance_share
        miss = super().judge(_PER_TOKEN.sub("", typed[:400]), tolerance)
        if not miss or miss.mistake:
            return miss
        within = f", within {tolerance * 100:g}%" * bool(tolerance)
        return Miss(f"That is not the server's figure{within}. {self.hint}")

    def wrong_answers(self) -> Iterator[str]:
        """Those that are named alike at the usual tolerance and at none."""
        for typed in super().wrong_answers():
            if (miss := self.judge(typed, USUAL_TOLERANCE)) and miss == self.judge(typed, 0):
                yield typed


@dataclass(frozen=True)
class Deployment(Labelled):
    case: DiagnosisCase

    @property
    def answer(self) -> str:
        return _typed(*best_run(self.case)[:2])

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        slots, budget = self.read(typed)
        if budget < _LEAST_BUDGET:
            return Miss("So small a budget gives far too little throughput.", "too-cautious")
        run = run_job(self.case, slots, budget)
        if run.preemptions:
            why = "The pool runs out, and requests are preempted. A request grows as it decodes."
            return Miss(why, "pool-overfilled")
        if not run.meets(self.case.job):
            why = "The p99 ITL is over the target. Every running stream waits for a full step."
            return Miss(why, "steps-too-long")
        if run.output_tps < SHARE_OF_BEST * best_run(self.case).output_tps:
            why = f"The target is met, but at under {SHARE_OF_BEST:.0%} of the best throughput."
            return Miss(why, "too-cautious")
        return None

    def wrong_answers(self) -> Iterator[str]:
        slots, budget = job_limits(self.case.server, self.case.job)
        tries = (2 * slots, 4 * budget), (slots, 2 * budget), (slots // 3 + 1, budget)
        return (typed for pair in tries if self.judge(typed := _typed(*pair), 0))


def _typed(slots: int, budget: int) -> str:
    return f"max_num_seqs={slots}, max_num_batched_tokens={budget}"
