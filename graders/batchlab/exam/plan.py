"""A lab's exam.yaml: how long each step takes, what it needs, and what to ask about it."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from batchlab.core.lab import Lab
from batchlab.readers.documents import read_document
from batchlab_reference.errors import InputError

NAME = "exam.yaml"


class StepPlan(NamedTuple):
    minutes: int = 10
    public: str = ""
    """How the package gives this step's answer away. An exam leaves such a step out."""
    needs: Sequence[int] = ()
    files: Sequence[str] = ()
    """What the candidate hands in for it, beside answers.yaml."""
    example: Sequence[str] = ()
    """The result files that its example shows, if they are not among `files`."""
    topic: str = ""
    level: str = "base"
    ask: Sequence[dict[str, str]] = ()
    """For the interviewer: `text`, a `good` answer, and a pattern for the line it is `about`."""


@cache
def plan_of(lab: Lab[Any]) -> dict[int, StepPlan]:
    """With no exam.yaml, each step asks for all the lab's files."""
    path, numbers = lab.folder / NAME, [step.number for step in lab.steps]
    written: dict[str, Any] = {str(number): {"files": lab.files} for number in numbers}
    if path.exists():
        written = read_document(path, "exam")["steps"]
    if unknown := written.keys() - set(map(str, numbers)):
        raise InputError(path, f"the lab has no step {min(unknown)}.")
    return {number: StepPlan(**written.get(str(number), {})) for number in numbers}


def usual_steps(lab: Lab[Any]) -> list[int]:
    return [number for number, plan in plan_of(lab).items() if not plan.public]


def minutes(lab: Lab[Any], steps: Collection[int]) -> int:
    return sum(plan_of(lab)[number].minutes for number in steps)


def check_choice(lab: Lab[Any], steps: Collection[int], source: object) -> None:
    plans = plan_of(lab)
    if not steps:
        raise InputError(source, "an exam needs at least one step.")
    for number in steps:
        if number not in plans:
            raise InputError(source, f"{lab.name} has no step {number}.")
        if missing := set(plans[number].needs) - set(steps):
            cause = f"step {number} builds on step {min(missing)}. Set both, or neither."
            raise InputError(source, cause)


def warnings(lab: Lab[Any], steps: Collection[int]) -> list[str]:
    public = {n: plan.public for n, plan in plan_of(lab).items() if n in steps and plan.public}
    return [f"step {number} is no secret. {how}" for number, how in public.items()]
