"""The table of steps and points, and the reason for each step that did not pass."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from batchlab.core.result import Result, Status, tidy
from batchlab.core.task import Sandbox
from batchlab.core.text import printable
from batchlab.marks import final
from batchlab.marks.mark import Mark, StepMark

Line = tuple[str, str | None]
"""Text, and its colour if it has one."""

_REPLAYS = {
    Sandbox.BUBBLEWRAP: "on a copy, isolated by bubblewrap",
    Sandbox.REDIRECT: "on a copy, with redirected paths and no isolation",
    Sandbox.OTHER_USER: "on a copy, as a user with no rights",
}
_COLOURS = {
    Status.PASSED: "green",
    Status.FAILED: "red",
    Status.BLOCKED: "yellow",
    Status.ERROR: "purple",
}
_CODES = {"bold": 1, "red": 31, "green": 32, "yellow": 33, "purple": 35}


def show(result: Result, links: Sequence[str] = ()) -> None:
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for text, colour in summary(result, shutil.get_terminal_size().columns, links):
        print(f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if colour and is_coloured else text)


def summary(result: Result, width: int, links: Sequence[str] = ()) -> Iterator[Line]:
    def paragraph(text: str, indent: str = "") -> Iterator[Line]:
        # A command that is broken over two lines cannot be copied.
        lines = textwrap.wrap(
            re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", "\0"), printable(text)),
            min(max(width, 40), 100),
            initial_indent=indent,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        return ((line.replace("\0", " "), None) for line in lines)

    yield from paragraph(f"Submission: {result.id}")
    yield from paragraph(f"Workload:   {result.workload}")
    if result.max_score:
        yield f"Rubric:     {result.rubric}", None
    yield f"Replay:     {_REPLAYS[result.sandbox]}", None
    yield "", None
    mark = Mark.of(result)
    yield from _table(mark) if result.max_score else _table_without_points(result)
    for step in mark.steps:
        if step.message:
            yield "", None
            yield _heading(step), _colour(step)
            yield from paragraph(step.message, "  ")
        if step.detail:
            yield from paragraph(f"On the secret workload (not for students): {step.detail}", "  ")
    for note in (*links, *result.notes):
        yield "", None
        yield from paragraph(note)
    if not result.max_score:
        return
    yield "", None
    yield f"Score: {result.score}/{result.max_score}", "bold"
    if any(step.status is Status.ERROR for step in result.steps):
        yield "This is no grade: some steps could not be judged.", "bold"
        return
    waits = {cause.step for cause in final.causes(mark)}
    steps = [step for step in mark.steps if step.step in waits]
    if counted := tidy(sum(step.points for step in steps)):
        yield from paragraph(f"{counted} of these points are not yet confirmed, and await review.")
    if more := tidy(sum(step.max_points - step.points for step in steps)):
        yield from paragraph(f"{more} more points await review.")


def _table(mark: Mark) -> Iterator[Line]:
    column = max(len(step.title) for step in mark.steps)
    wide = max(7, *(len(step.state) for step in mark.steps))
    yield f"Step  {'':{column}}  {'Status':{wide}}  Points  Evidence", "bold"
    for step in mark.steps:
        points = f"{step.points}/{step.max_points}"
        evidence = step.evidence if step.status is Status.PASSED else ""
        row = f"{step.step:>4}  {step.title:{column}}  {step.state:{wide}}  {points:>6}  {evidence}"
        yield row.rstrip(), _colour(step)


def _table_without_points(result: Result) -> Iterator[Line]:
    """As in an exam's self-check, where "passed" would be taken for "right"."""
    column = max(len(step.title) for step in result.steps)
    yield f"Step  {'':{column}}  To hand in", "bold"
    for step in result.steps:
        state = "ready" if step.status is Status.PASSED else "not ready"
        yield f"{step.step:>4}  {printable(step.title):{column}}  {state}", _COLOURS[step.status]


def _colour(step: StepMark) -> str:
    return "yellow" if step.is_unverified or step.withheld else _COLOURS[step.status]


def _heading(step: StepMark) -> str:
    if step.withheld:
        return f"Step {step.step} {step.state}"
    if step.status is Status.PASSED:
        return f"Step {step.step} passed, {step.evidence}"
    verb = {
        Status.FAILED: "failed",
        Status.BLOCKED: "is blocked at",
        Status.ERROR: "hit an error at",
    }
    return f'Step {step.step} {verb[step.status]} the rule "{step.rule}"'
