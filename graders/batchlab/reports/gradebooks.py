"""A report as CSV: our own gradebook, and those that Canvas and Moodle import."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from batchlab.core.text import printable
from batchlab.reports.json_report import Entry, Report, first_error, mark, upload_problem

_SECOND_UPLOAD = re.compile(r"(.+) #\d+")


def table(rows: Iterable[Sequence[object]], *, for_spreadsheet: bool = True) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in rows)
    # Without a mark, Excel reads accents in a legacy code page.
    marked = for_spreadsheet and not text.getvalue().isascii()
    return text.getvalue().encode("utf-8-sig" if marked else "utf-8")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def plain(report: Report) -> bytes:
    entries = report["submissions"]
    numbers = [step["step"] for step in entries[0]["steps"]]
    header = ["id", "name", "score", "max_score", "unverified_points"]
    rows: list[Sequence[object]] = [[*header, *(f"step_{n}" for n in numbers), "notes"]]
    for entry in entries:
        points = [
            None if step["status"] == "error" and "override" not in step else step["points"]
            for step in entry["steps"]
        ]
        totals = [mark(entry), entry["max_score"], entry["unverified_points"]]
        rows.append([entry["id"], entry["name"], *totals, *points, " ".join(remarks(entry))])
    return table(rows)


def remarks(entry: Entry) -> list[str]:
    """What a person should know before they trust this mark."""
    overridden = [
        f"Step {step['step']} was set by hand: {step['override']['reason']}"
        for step in entry["steps"]
        if "override" in step
    ]
    return [
        *filter(None, (first_error(entry), upload_problem(entry))),
        *entry["notes"],
        *overridden,
    ]


def exportable(report: Report) -> tuple[list[Entry], list[str]]:
    """The entries whose mark may go to a platform, and what to tell the instructor of the rest."""
    entries, doubled = [], several_uploads(report["submissions"])
    warnings = [
        f"{id} has several uploads, and is left out. Keep one, and regrade."
        for id in sorted(set(doubled.values()))
    ]
    for entry in report["submissions"]:
        if (id := entry["id"]) in doubled:
            continue
        if mark(entry) is None:
            warnings.append(f"{id} has no mark yet, and is left out.")
            continue
        entries.append(entry)
        if entry.get("stale"):
            warnings.append(f"{id} has an earlier mark: grading it again failed.")
        elif upload_problem(entry) and not entry["score"]:
            warnings.append(f"{id} gets 0 for an upload that could not be opened.")
    return entries, warnings


def several_uploads(entries: Sequence[Entry]) -> dict[str, str]:
    """The student behind each entry that is one of several of theirs."""
    ids, found = {entry["id"] for entry in entries}, {}
    for id in ids:
        if (second := _SECOND_UPLOAD.fullmatch(id)) and second[1] in ids:
            found[id] = found[second[1]] = second[1]
    return found


def canvas(entries: Sequence[Entry], title: str, most: int, *, from_canvas: bool) -> bytes:
    """Canvas finds a student by whichever of its three ids is filled in."""
    rows: list[Sequence[object]] = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title],
        ["Points Possible", "", "", "", "", most],
    ]
    for entry in entries:
        id, name = entry["id"], entry.get("name")
        # A number from elsewhere must not be taken for the Canvas id of some other student. A
        # folder that was added to a download is from elsewhere too, and has no name.
        ids = (
            [id, "", ""]
            if from_canvas and name
            else ["", id, ""]
            if id.isdecimal()
            else ["", "", id]
        )
        rows.append([name or id, *ids, "", mark(entry)])
    return table(rows, for_spreadsheet=False)
