"""A report as CSV: our own gradebook, and those that Canvas and Moodle import."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from batchlab.reports.json_report import Entry, Report, first_error, mark, upload_problem
from batchlab.sandbox.runs import printable
from batchlab_reference.formats.text import MIB, InputError, decode, read_bytes

_DECIMAL = re.compile(r"\d+([.,])\d+")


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


def canvas(report: Report, title: str) -> bytes:
    """Canvas finds a student by whichever of its three ids is filled in."""
    entries = report["submissions"]
    from_canvas = report.get("cohort", {}).get("layout") == "canvas"
    rows: list[Sequence[object]] = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title],
        ["Points Possible", "", "", "", "", max(entry["max_score"] for entry in entries)],
    ]
    for entry in entries:
        id = entry["id"]
        # A number from elsewhere must not be taken for the Canvas id of some other student.
        ids = [id, "", ""] if from_canvas else ["", id, ""] if id.isdecimal() else ["", "", id]
        if mark(entry) is not None:
            rows.append([entry.get("name") or id, *ids, "", mark(entry)])
    return table(rows, for_spreadsheet=False)


def moodle(report: Report, worksheet: Path, grade_column: str | None) -> tuple[bytes, list[str]]:
    """The instructor's own worksheet with its grades filled in, and the ids that it lacks."""
    text = decode(read_bytes(worksheet, 64 * MIB), str(worksheet))
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error as error:
        raise InputError(worksheet, f"this is not a CSV file ({error}).") from None
    if not rows or any(len(row) != len(header) for row in rows):
        raise InputError(worksheet, "this is not a grading worksheet as Moodle exports it.")
    grade = _grade_column(header, rows, grade_column, worksheet)
    from_moodle = report.get("cohort", {}).get("layout") == "moodle"
    unplaced = {entry["id"].casefold(): entry for entry in report["submissions"]}
    for row in rows:
        # Other ids are looked for among the name, the e-mail address and the id number.
        known_as = re.findall(r"\d+$", row[0].strip()) if from_moodle else row[1:grade]
        found = [id for cell in known_as if (id := cell.strip().casefold()) in unplaced]
        if found and (score := mark(entry := unplaced.pop(found[0]))) is not None:
            most = _DECIMAL.fullmatch(row[grade + 1].strip())
            if not most:
                raise InputError(worksheet, "the grade column is not followed by a maximum grade.")
            share = score / entry["max_score"] if entry["max_score"] else 0
            row[grade] = f"{share * float(most[0].replace(',', '.')):.2f}".replace(".", most[1])
    filled = io.StringIO()
    csv.writer(filled, delimiter=delimiter).writerows([header, *rows])
    return filled.getvalue().encode("utf-8-sig"), [entry["id"] for entry in unplaced.values()]


def _grade_column(header: list[str], rows: list[list[str]], named: str | None, path: Path) -> int:
    """Headings are in the site's language, but the grade always stands before the maximum."""
    if named:
        if named not in header[:-1]:
            raise InputError(path, f"there is no column {named!r}.")
        return header.index(named)
    constant = [
        index
        for index in range(2, len(header))
        if len({row[index] for row in rows}) == 1 and _DECIMAL.fullmatch(rows[0][index].strip())
    ]
    if not constant:
        raise InputError(path, "no column holds a maximum grade. Name one with --grade-column.")
    # Everyone may have the same grade already.
    return constant[0] if constant[0] + 1 in constant else constant[0] - 1
