"""A report as CSV: our own gradebook, and those that Canvas and Moodle import."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from batchlab.core.text import printable
from batchlab.marks.mark import Mark

_SECOND_UPLOAD = re.compile(r"(.+) #\d+")


def table(rows: Iterable[Sequence[object]], *, for_spreadsheet: bool = True) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in rows)
    # Without a byte-order mark, Excel reads accents in a legacy code page.
    marked = for_spreadsheet and not text.getvalue().isascii()
    return text.getvalue().encode("utf-8-sig" if marked else "utf-8")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def plain(marks: Sequence[Mark]) -> bytes:
    numbers = [step.step for step in marks[0].steps]
    header = ["id", "name", "score", "max_score", "unverified_points"]
    header += [*(f"step_{n}" for n in numbers), "notes", "points_awaiting_review"]
    rows: list[Sequence[object]] = [header]
    for mark in marks:
        points = [None if step.lacks_points else step.points for step in mark.steps]
        totals = [mark.grade, mark.max_score, mark.unverified_points]
        notes = " ".join(remarks(mark))
        rows.append([mark.id, mark.name, *totals, *points, notes, mark.awaiting_points])
    return table(rows)


def remarks(mark: Mark) -> list[str]:
    """What a person should know before they trust this mark."""
    overridden = [
        f"Step {step.step} was set by hand: {step.override.reason}"
        for step in mark.steps
        if step.override
    ]
    problems = filter(None, (mark.error, mark.upload_problem, _awaited(mark)))
    return [*problems, *mark.notes, *overridden]


def _awaited(mark: Mark) -> str:
    return " ".join(f"Step {step.step} awaits review." for step in mark.steps if step.awaits_review)


def exportable(
    everyone: Sequence[Mark], *, provisional: bool = False
) -> tuple[list[Mark], list[str]]:
    """The marks that may go to a platform, and what to tell the instructor of the rest."""
    marks, doubled = [], several_uploads(everyone)
    warnings = [
        f"{id} has several uploads, and is left out. Keep one, and regrade."
        for id in sorted(set(doubled.values()))
    ]
    for mark in everyone:
        if (id := mark.id) in doubled:
            continue
        if mark.grade is None:
            warnings.append(f"{id} has no mark yet, and is left out.")
            continue
        if awaited := _awaited(mark):
            fate = "has a provisional mark" if provisional else "has no final mark, and is left out"
            warnings.append(f"{id} {fate}. {awaited}")
            if not provisional:
                continue
        marks.append(mark)
        if mark.stale:
            warnings.append(f"{id} has an earlier mark: grading it again failed.")
        elif mark.upload_problem and not mark.score:
            warnings.append(f"{id} gets 0 for an upload that could not be opened.")
    return marks, warnings


def several_uploads(marks: Sequence[Mark]) -> dict[str, str]:
    """The student behind each mark that is one of several of theirs."""
    ids, found = {mark.id for mark in marks}, {}
    for id in ids:
        if (second := _SECOND_UPLOAD.fullmatch(id)) and second[1] in ids:
            found[id] = found[second[1]] = second[1]
    return found


def canvas(marks: Sequence[Mark], title: str, most: int, *, from_canvas: bool) -> bytes:
    """Canvas finds a student by whichever of its three ids is filled in."""
    rows: list[Sequence[object]] = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title],
        ["Points Possible", "", "", "", "", most],
    ]
    for mark in marks:
        id, name = mark.id, mark.name
        # A number from elsewhere must not be taken for the Canvas id of some other student. A
        # folder that was added to a download is from elsewhere too, and has no name.
        ids = (
            [id, "", ""]
            if from_canvas and name
            else ["", id, ""]
            if id.isdecimal()
            else ["", "", id]
        )
        rows.append([name or id, *ids, "", mark.grade])
    return table(rows, for_spreadsheet=False)
