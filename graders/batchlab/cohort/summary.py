"""What `batchlab grade` says when it ends."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from batchlab.cohort import outputs
from batchlab.intake.downloads import LAYOUTS
from batchlab.marks import queue
from batchlab.marks.mark import Mark
from batchlab.marks.report import Cohort, Report

_LISTED = 20


class Summary(NamedTuple):
    marks: list[Mark]
    cohort: Cohort
    changes: list[outputs.Change]
    graded_now: int
    failures: dict[str, str]
    """The uploads on which we failed in this run, and why."""
    set_aside: list[Path]

    def lines(self, out: Path) -> Iterator[str]:
        marks, sent = self.marks, sum(not mark.missing for mark in self.marks)
        now = self.graded_now
        yield f"{sent} submissions: {now} graded now, {sent - now} unchanged."
        yield f"Layout: {LAYOUTS[self.cohort.layout]}."
        if grades := [mark.score for mark in marks if not (mark.error or mark.open_doubts)]:
            doubtful = sum(bool(mark.unverified_points) for mark in marks)
            yield (
                f"Mean {sum(grades) / len(grades):.1f} of {marks[0].max_score}. With unverified "
                f"passes: {doubtful}. Groups of similar scripts: {len(self.cohort.similar)}."
            )
        if late := [mark for mark in marks if mark.late]:
            lowered = sum(mark.score < mark.before_penalty for mark in late)
            yield f"Late: {len(late)}, of whom {lowered} lost points for it."
        missing = [f"{one.id} {one.name}".strip() for one in self.cohort.missing]
        yield from _listing("Handed in nothing", missing)
        doubts = [f"{mark.id}: {cause}" for mark in marks for cause in mark.open_doubts.values()]
        yield from _listing("Not final, and left out of exports", doubts)
        moved = [
            f"{id}: {' -> '.join('none' if n is None else str(n) for n in scores)} ({why})"
            for id, *scores, why in self.changes
        ]
        yield from _listing(f"Marks that moved, also in {outputs.CHANGES}", moved)
        broken = [f"{mark.id}: {mark.upload_problem}" for mark in marks if mark.upload_problem]
        yield from _listing("Broken uploads", broken)
        failed = [f"{id}: {cause}" for id, cause in sorted(self.failures.items())]
        yield from _listing(
            "Not graded, through our fault. Run the same command to try again", failed
        )
        outdated = [
            f"{mark.id}, step {step.step}: you gave {old.points} points. {old.cause}"
            for mark in marks
            for step in mark.steps
            if (old := step.outdated)
        ]
        yield from _listing("Overrides that no longer apply", outdated)
        yield from (f"Warning: {warning}" for warning in self.cohort.warnings)
        yield from (f"A file that had been edited is kept as {path}." for path in self.set_aside)
        if waiting := len(queue.waiting(Report(marks, self.cohort))):
            yield f"Need attention: {waiting}. Run `batchlab review {shlex.quote(str(out))}`."
        yield f"See {out / outputs.OVERVIEW} and {out / outputs.GRADEBOOK}."


def _listing(heading: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield f"{heading} ({len(lines)}):"
        yield from (f"  {line}" for line in lines[:_LISTED])
        yield from [f"  and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
