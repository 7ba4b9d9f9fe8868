"""Writing a cohort's report and the views of it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from batchlab.cohort.journal import Journal
from batchlab.cohort.snapshot import Snapshot
from batchlab.core.result import Points, tidy
from batchlab.marks.mark import Mark
from batchlab.marks.report import REPORT, Report
from batchlab.reports import gradebooks, junit, pages

OVERVIEW = "overview.html"
GRADEBOOK = "gradebook.csv"
CHANGES = "changes.csv"


class Change(NamedTuple):
    id: str
    before: Points | None
    after: Points | None
    steps: str


def write_all(journal: Journal, snapshot: Snapshot, report: Report) -> list[Change]:
    """The report goes last: until then, a run that is killed still sees what has moved."""
    earlier, now = _earlier_marks(journal), {mark.id: mark for mark in report.submissions}
    changes = list(_changes(earlier, now)) if earlier else []
    for gone in earlier.keys() - now.keys():
        (journal.out / pages.feedback_path(gone)).unlink(missing_ok=True)
    if changes:
        journal.write(CHANGES, gradebooks.table([Change._fields, *changes]), keep_edits=True)
    write_views(journal, snapshot, report, report.submissions)
    return changes


def write_views(journal: Journal, snapshot: Snapshot, report: Report, new: Iterable[Mark]) -> None:
    """The feedback pages of the `new` marks, and all that is about the whole cohort."""
    for mark in new:
        page = pages.feedback(snapshot.title, mark, snapshot.graded[mark.id].charts)
        journal.write(pages.feedback_path(mark.id), page)
    journal.write(OVERVIEW, pages.overview(snapshot.title, report), keep_edits=True)
    journal.write("junit.xml", junit.render(report.submissions), keep_edits=True)
    journal.write(GRADEBOOK, gradebooks.plain(report), keep_edits=True)
    journal.write(REPORT, report.dump(), keep_edits=True)


def _earlier_marks(journal: Journal) -> dict[str, Mark]:
    with suppress(OSError, ValueError, RecursionError, msgspec.ValidationError):
        earlier = msgspec.convert(json.loads((journal.out / REPORT).read_bytes()), Report)
        return {mark.id: mark for mark in earlier.submissions}
    return {}


def _changes(earlier: Mapping[str, Mark], now: Mapping[str, Mark]) -> Iterator[Change]:
    for id in sorted(earlier.keys() | now.keys()):
        if id not in earlier:
            yield Change(id, None, now[id].grade, "set by you" if now[id].missing else "new upload")
        elif id not in now:
            yield Change(id, earlier[id].grade, None, "no longer among the uploads")
        else:
            old, new = earlier[id], now[id]
            was = {step.step: step.points for step in old.steps}
            moved = [step for step in new.steps if step.points != was.get(step.step)]
            if moved or old.grade != new.grade:
                causes = [f"step {s.step}: {was.get(s.step)} to {s.points}" for s in moved]
                if not moved or tidy(old.score - old.step_points - new.score + new.step_points):
                    causes.append("lateness, or an adjustment")
                yield Change(id, old.grade, new.grade, "; ".join(causes))
