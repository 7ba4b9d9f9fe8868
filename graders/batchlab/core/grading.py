"""Apply a lab's rules to one submission."""

from dataclasses import replace
from typing import TypeVar

from batchlab.core.model import (
    BROKEN_UPLOAD,
    Blocked,
    Evidence,
    Failed,
    GraderError,
    Lab,
    Result,
    Status,
    Step,
    StepResult,
    Task,
)
from batchlab_reference.errors import InputError

A = TypeVar("A")


def grade(lab: Lab[A], task: Task) -> Result:
    return grade_attempt(lab, task)[0]


def grade_attempt(lab: Lab[A], task: Task) -> tuple[Result, A]:
    """The result, and the lab's view of the submission with all that it has read."""
    earlier: dict[int, Status] = {}
    attempt = lab.attempt(task, earlier)
    results = []
    for step in lab.steps:
        results.append(_judge(step, attempt, task))
        earlier[step.number] = results[-1].status
    task = replace(task, notes=(*task.notes, *lab.notes(attempt)))
    return _result(lab, task, results), attempt


def ungraded(lab: Lab[A], task: Task, stop: Exception) -> Result:
    """The result of a submission that could not be opened, through its fault or ours."""
    status, evidence, message, _ = _explain(stop, task)
    mistake = BROKEN_UPLOAD if status is Status.FAILED else None
    worth = task.rubric.points
    steps = [
        StepResult(s.number, s.title, status, 0, worth[s.number], evidence, message, None, mistake)
        for s in lab.steps
    ]
    return _result(lab, task, steps)


def _result(lab: Lab[A], task: Task, results: list[StepResult]) -> Result:
    return Result(
        id=task.id,
        lab=lab.name,
        rubric=task.rubric.standard,
        workload=task.workload.source,
        sandbox=task.sandbox,
        steps=tuple(results),
        notes=task.notes,
    )


def _judge(step: Step[A], attempt: A, task: Task) -> StepResult:
    worth = task.rubric.points[step.number]
    evidence, notes = Evidence.UNVERIFIED, []
    for rule in step.rules:
        try:
            finding = rule.check(attempt)
        except Exception as stop:
            status, evidence, message, mistake = _explain(stop, task)
            return StepResult(
                step.number, step.title, status, 0, worth, evidence, message, rule.label, mistake
            )
        if finding:
            evidence = finding.evidence
            notes.append(finding.note)
    points = worth
    if evidence is Evidence.UNVERIFIED and task.rubric.withhold_unverified:
        points = 0
        notes.append("This rubric withholds the points until a person has looked.")
    message = " ".join(filter(None, notes))
    return StepResult(step.number, step.title, Status.PASSED, points, worth, evidence, message)


def _explain(stop: Exception, task: Task) -> tuple[Status, Evidence, str, str | None]:
    if isinstance(stop, Failed):
        expected = f" Expected: {stop.expected}." if task.show_expected and stop.expected else ""
        return Status.FAILED, stop.evidence, f"{stop}{expected}", stop.mistake
    if isinstance(stop, InputError):
        return Status.FAILED, Evidence.UNVERIFIED, str(stop), "unreadable-file"
    if isinstance(stop, Blocked):
        return Status.BLOCKED, Evidence.UNVERIFIED, str(stop), None
    cause = str(stop) if isinstance(stop, GraderError) else f"{type(stop).__name__}: {stop}"
    message = f"batchlab could not judge this step, which says nothing about your work: {cause}"
    return Status.ERROR, Evidence.UNVERIFIED, message, None
