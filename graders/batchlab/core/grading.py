"""The loop that judges a lab's rules. pytest drives it an item at a time, and a cohort at once."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from batchlab.core import discretion, step_files
from batchlab.core.folder import left_out_notes
from batchlab.core.lab import Chart, Lab
from batchlab.core.result import BROKEN_UPLOAD, UNREADABLE_FILE, Result, Status, StepResult
from batchlab.core.rules import Blocked, Evidence, Failed, Finding, Step, describe
from batchlab.core.task import Task
from batchlab.core.work import Work
from batchlab_reference.errors import InputError, NothingToRead

_Judged = tuple[StepResult, dict[str, bytes]]
"""With the files that its rules gave."""


class Grading:
    def __init__(self, lab: Lab[Any], task: Task, cache: Path | None = None) -> None:
        self.lab, self.task, self.cache = lab, task, cache
        self.files: dict[str, bytes] = {}
        """What the steps judged so far hand to the student, by its path below `cache`."""
        self._replays = discretion.Replays(task.replayer)
        self.work = (lab.work_class or Work)(lab, replace(task, replayer=self._replays.for_points))
        self.steps = _steps_set(lab, task)
        self._judged: dict[int, StepResult] = {}

    def step(self, number: int) -> StepResult:
        """A step may rest on earlier ones, so those are judged first."""
        first = number if self.lab.independent_steps else 0
        for step in self.steps:
            if first <= step.number <= number and step.number not in self._judged:
                judged, files = self._discreet(step, *_judge(step, self.work))
                if files:
                    said, kept = step_files.hand_over(
                        judged.message, files, step.number, self.cache
                    )
                    judged, self.files = replace(judged, message=said), self.files | kept
                self._judged[step.number] = judged
                self.work.statuses[step.number] = judged.status
        return self._judged[number]

    def result(self) -> Result:
        steps = [self.step(step.number) for step in self.steps]
        notes = *left_out_notes(self.work.folder.left_out), *self.lab.notes(self._public_work)
        return _result(self.lab, self.task, steps, *notes)

    def result_so_far(self) -> Result:
        """Of the steps that have been asked for, where a lab lets the others go unjudged."""
        if not (self.lab.independent_steps and 0 < len(self._judged) < len(self.steps)):
            return self.result()
        steps = [self._judged[number] for number in sorted(self._judged)]
        return _result(self.lab, self.task, steps, "The other steps were not judged.")

    def charts(self) -> list[Chart]:
        """Work that is broken has none. Its steps say what is wrong."""
        with suppress(Failed, InputError):
            return list(self.lab.charts(self._public_work))
        return []

    def _discreet(self, step: Step, judged: StepResult, files: dict[str, bytes]) -> _Judged:
        """Once a script has seen a secret workload, any message might quote it. So might a file."""
        is_secret = self.task.is_exam or self.task.public_seed
        if not (is_secret and (files or (self.work.has_replayed and judged.message))):
            return judged, files
        if self.task.is_exam:
            message, files = discretion.IN_AN_EXAM[judged.status], {}
        else:
            public, files = _judge(step, self._public_work)
            message = discretion.in_a_course(judged, public, self.lab, self.work.files)
            files = files if message == public.message else {}
        detail = None if message == judged.message else judged.message
        detail = detail and detail.replace("{files}", "(not saved)")
        return replace(judged, message=message, detail=detail), files

    @cached_property
    def _public_work(self) -> Work[Any]:
        """The work as the student's own check sees it. It gives words, and never points."""
        if self.task.is_exam or not (seed := self.task.public_seed):
            return self.work
        task = replace(self.task, hidden_seed=seed, replayer=self._replays.for_words)
        work = type(self.work)(self.lab, task)
        work.statuses = self.work.statuses
        return work


def grade(lab: Lab[Any], task: Task) -> Result:
    return Grading(lab, task).result()


def ungraded(lab: Lab[Any], task: Task, stop: Exception) -> Result:
    """The result of a submission that could not be opened, through its fault or ours."""
    steps = [_stopped(step, task, stop) for step in _steps_set(lab, task)]
    if steps[0].status is Status.FAILED:
        steps = [replace(step, mistake=BROKEN_UPLOAD) for step in steps]
    return _result(lab, task, steps)


def _judge(step: Step, work: Work[Any]) -> _Judged:
    last, notes, withhold = Finding(Evidence.UNVERIFIED), [], False
    files: dict[str, bytes] = {}
    for rule in step.rules:
        try:
            try:
                last = rule.check(work) or last._replace(note="")
            except Failed as failure:
                files = step_files.checked(failure.files)
                return _stopped(step, work.task, failure, rule.label), files
            files |= step_files.checked(last.files)
            notes.append(last.note)
            withhold |= last.withhold
        except Exception as stop:
            return _stopped(step, work.task, stop, rule.label), {}
    rubric, message = work.task.rubric, " ".join(filter(None, dict.fromkeys(notes)))
    worth = rubric.points[step.number]
    passed = StepResult(*step[:2], Status.PASSED, worth, worth, last.evidence, message)
    if withhold:
        message += " This rubric withholds the points until a person has looked."
        return replace(passed, points=0, message=message.strip(), withheld=True), files
    return replace(passed, awarded=passed.is_unverified and rubric.award_unverified), files


def _steps_set(lab: Lab[Any], task: Task) -> list[Step]:
    return [step for step in lab.steps if step.number in task.rubric.points]


def _result(lab: Lab[Any], task: Task, steps: list[StepResult], *notes: str) -> Result:
    settings = (task.rubric.name, task.workload.source, task.sandbox)
    return Result(task.id, lab.name, *settings, tuple(steps), (*task.notes, *notes))


def _stopped(step: Step, task: Task, stop: Exception, rule: str | None = None) -> StepResult:
    status, evidence, message, mistake = Status.FAILED, Evidence.UNVERIFIED, str(stop), None
    if isinstance(stop, Failed):
        evidence, mistake = stop.evidence, stop.mistake
        message += f" Expected: {stop.expected}." if task.show_expected and stop.expected else ""
    elif isinstance(stop, InputError):
        mistake = UNREADABLE_FILE
    elif isinstance(stop, Blocked):
        status = Status.BLOCKED
    else:
        status, cause = Status.ERROR, describe(stop)
        message = f"batchlab could not judge this step, which says nothing about your work: {cause}"
    worth = task.rubric.points[step.number]
    stopped = StepResult(*step[:2], status, 0, worth, evidence, message, rule, mistake)
    return replace(stopped, nothing_to_read=isinstance(stop, NothingToRead))
