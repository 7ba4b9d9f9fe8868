"""Does the rubric work? Honest readings must pass, and each known mistake be caught and named."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from batchlab.authoring import materials
from batchlab.core.grading import grade
from batchlab.core.model import AuditCase, Lab, Result, Sandbox, Standard, Status, Task, Workload
from batchlab.core.storage import write_folder
from batchlab.course.settings import Course


class Outcome(NamedTuple):
    case: AuditCase
    sound: bool
    detail: str


def grade_files(
    lab: Lab[Any],
    course: Course,
    files: Mapping[str, bytes],
    workload: Workload,
    sandbox: Sandbox,
    standard: Standard,
    student: str | None = None,
    replays: Path | None = None,
) -> Result:
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        write_folder(Path(temporary), files)
        rubric = replace(course.rubric(lab, standard), withhold_unverified=False)
        seed = course.hidden_seed(lab, student)
        task = Task("reference", Path(temporary), workload, seed, rubric, sandbox, replays=replays)
        return grade(lab, task)


def audit(
    lab: Lab[Any], course: Course, workload: Workload, sandbox: Sandbox, student: str | None
) -> Iterator[Outcome]:
    solution = cache(partial(materials.solution, lab))
    with tempfile.TemporaryDirectory(prefix="batchlab-") as replays:
        for case in lab.cases(workload.data):
            data = workload.data
            if case.other_variant:
                data = lab.draw_variant(course.variant_seed(lab, f"not {student}"))
            files = dict(solution(data, case.edits))
            if case.change:
                case.change(files)
            settings = (workload, sandbox, Standard.LAB, student, Path(replays))
            yield _weigh(case, grade_files(lab, course, files, *settings))


def _weigh(case: AuditCase, result: Result) -> Outcome:
    lost = [step for step in result.steps if step.status is not Status.PASSED]
    loses = {step.step for step in lost} if case.loses is None else set(case.loses)
    for step in lost:
        if step.status is Status.ERROR or step.step not in loses:
            return Outcome(case, False, f"step {step.step} should pass: {step.message}")
    if missed := sorted(loses - {step.step for step in lost}):
        return Outcome(case, False, f"step {missed[0]} passes, and should not")
    if case.mistake is None:
        return Outcome(case, True, "passes")
    named = [step for step in lost if step.mistake == case.mistake]
    if not named:
        return Outcome(
            case, False, f"caught, but not named: {lost[0].message}" if lost else "passes"
        )
    steps = ", ".join(str(step.step) for step in lost)
    return Outcome(case, True, f"caught as {case.mistake}, at step {steps}")
