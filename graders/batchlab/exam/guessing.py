"""What a guess is worth, and a score that is corrected for it."""

import math
from collections.abc import Iterable

from batchlab.core.result import Status, StepResult
from batchlab.core.rules import Step
from batchlab.exam.sealed import Form
from batchlab.kit.variant import Variant


def chance(variant: Variant, step: Step) -> float:
    """That of passing the step by picking among its options. A number cannot be guessed."""
    names = step.subjects(str)
    if len(names) < len(step.rules):
        return 0
    forms = (Form.of(variant.questions[name].key) for name in names)
    choices = [len(f.options) or len(f.words) or (2**f.size if f.size else 0) for f in forms]
    return math.prod(1 / count if count > 1 else 0 for count in choices)


def penalty(variant: Variant, steps: Iterable[StepResult]) -> float:
    """Each wrong choice costs enough to make a blind guess worth nothing, on average."""
    chances = {step.number: chance(variant, step) for step in variant.lab.steps}
    return sum(
        step.max_points * chances[step.step] / (1 - chances[step.step])
        for step in steps
        if step.status is Status.FAILED and not step.points and _is_wrong_answer(step)
    )


def _is_wrong_answer(step: StepResult) -> bool:
    return step.mistake not in (
        "unanswered",
        "unreadable-answer",
        "unreadable-file",
        "broken-upload",
    )
