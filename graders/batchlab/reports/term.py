"""The term's totals: as CSV, as the platforms import them, and as a page."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from batchlab.core.result import Status
from batchlab.course.roster import EMAIL, ID, LOGIN, SIS
from batchlab.marks import final
from batchlab.marks.mark import StepMark
from batchlab.marks.totals import LabMarks, Total
from batchlab.reports import canvas, pages
from batchlab.reports.gradebooks import table

TOTAL = "Labs total"

_HARDEST = 10


class HardStep(NamedTuple):
    lab: str
    step: StepMark
    missed: int
    judged: int
    mistake: str


def plain(labs: Sequence[LabMarks], totals: Sequence[Total]) -> bytes:
    rows: list[Sequence[object]] = [
        ["id", "name", *(lab.name for lab in labs), "total", "dropped", "notes"]
    ]
    for total in totals:
        pairs = list(zip(labs, total.entries, strict=True))
        notes = " ".join(f"{lab.name}: {entry.note}." for lab, entry in pairs if entry.note)
        dropped = " ".join(labs[place].name for place in total.dropped)
        scores = (entry.score for entry in total.entries)
        rows.append([total.id, total.name, *scores, total.percent, dropped, notes])
    return table(rows)


def for_canvas(totals: Sequence[Total], column: canvas.Column) -> tuple[bytes, list[str]]:
    """Only the total. Each lab has its own export, and would otherwise count twice."""
    rows = [
        canvas.Score(total.id, total.name, total.ids, total.percent, 100)
        for total in totals
        if total.percent is not None
    ]
    return canvas.gradebook(column, rows)


def for_moodle(totals: Sequence[Total], title: str) -> bytes:
    """Moodle's import of grades asks which column names the student."""
    rows: list[Sequence[object]] = [["Email address", "ID number", "Username", "Full name", title]]
    for total in (total for total in totals if total.percent is not None):
        id = total.ids.get(ID, total.id)
        ids = {EMAIL if "@" in id else SIS if id.isdecimal() else LOGIN: id, **total.ids}
        rows.append([*map(ids.get, (EMAIL, SIS, LOGIN)), total.name, total.percent])
    return table(rows, for_spreadsheet=False)


def page(
    course: str, labs: Sequence[LabMarks], totals: Sequence[Total], drop: int, said: Sequence[str]
) -> bytes:
    percents = [total.percent for total in totals if total.percent is not None and _is_final(total)]
    columns = [[total.entries[place] for total in totals] for place in range(len(labs))]
    scores = [[e.mark.score for e in own if e.mark and final.is_final(e.mark)] for own in columns]
    return pages.render(
        "term.html",
        course=course,
        labs=labs,
        totals=totals,
        drop=drop,
        warnings=said,
        percents=percents,
        median=statistics.median(percents) if percents else None,
        spread=pages.spread([(percent, 100) for percent in percents]),
        columns=columns,
        means=[statistics.fmean(some) if some else None for some in scores],
        hardest=_hardest(totals),
    )


def _is_final(total: Total) -> bool:
    """With --provisional, a total has a figure before all its marks are final."""
    marks = (entry.mark for entry in total.entries if entry.mark)
    return all(map(final.is_final, marks))


def _hardest(totals: Sequence[Total]) -> list[HardStep]:
    """Work that could not be opened, or is not final, says nothing about a step."""
    judged: dict[tuple[str, int], list[StepMark]] = defaultdict(list)
    for entry in (entry for total in totals for entry in total.entries):
        mark = entry.mark
        if mark and final.is_final(mark) and not (mark.missing or mark.upload_problem):
            for step in mark.steps:
                judged[mark.lab, step.step].append(step)
    found = []
    for (lab, _), steps in judged.items():
        if missed := [step for step in steps if step.points < step.max_points]:
            [(mistake, _)] = Counter(map(_mistake, missed)).most_common(1)
            found.append(HardStep(lab, steps[0], len(missed), len(steps), mistake))
    return sorted(found, key=lambda one: -one.missed / one.judged)[:_HARDEST]


def _mistake(step: StepMark) -> str:
    if step.status is Status.FAILED:
        return pages.mistake_name(step)
    return "an earlier step did not pass" if step.status is Status.BLOCKED else "marked by hand"
