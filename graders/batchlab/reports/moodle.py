"""Moodle's grading worksheet, filled in. Its headings are in the site's language."""

import csv
import io
import re
from collections import Counter, defaultdict
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from batchlab.course.roster import folded
from batchlab.marks.mark import Mark
from batchlab.marks.report import Report
from batchlab.readers.spreadsheet import read_rows
from batchlab.reports.moodle_rows import Index
from batchlab_reference.errors import InputError

_NUMBER = re.compile(r"\d{1,9}(?:([.,])\d{1,9})?")
_IDENTIFIER = re.compile(r"(\D*)\d+")
_NOT_A_WORKSHEET = "this is not a grading worksheet as Moodle exports it"
_KEEP_THE_ORDER = "If you have moved columns, use the worksheet as Moodle exports it."

_Row = list[str]


class Filled(NamedTuple):
    data: bytes
    warnings: list[str]
    """One for each mark that has no row of its own."""
    participants: dict[str, Mark]
    """By their numbers in the worksheet."""


def filled(report: Report, worksheet: Path, grade_column: str | None) -> Filled:
    marks = report.submissions
    delimiter, (header, *rows), lines = _read(worksheet)
    identifier, students = _students(header, rows, worksheet)
    own, warnings = set(map(id, students)), []
    for line, row in zip(lines[1:], rows, strict=True):
        if id(row) not in own:
            warnings.append(
                f"Line {line} of the worksheet names no participant, and is not changed."
            )
        elif len(row) != len(header):
            cause = f"the row has {len(row)} cells, but the header has {len(header)}"
            raise InputError(worksheet, f"{_NOT_A_WORKSHEET}: {cause}.", line)
    grade, most = _grade_columns(header, students, grade_column, worksheet, moved=identifier > 0)
    # Other ids are looked for among the name, the e-mail address and the id number. These stand
    # before the grade unless they were moved. After it comes what students typed online.
    ids = {folded(id) for mark in marks for id in (mark.id, mark.name or mark.id)}
    in_place = not identifier and any(ids & {*map(folded, row[1:grade])} for row in students)
    columns = {*range(grade if in_place else len(header))} - {identifier, grade, most}
    named = _headed(header, "full name")
    index = Index(students, identifier, identifier + 1 if named is None else named, columns)
    claims = defaultdict(list)
    for mark in marks:
        found, cause = index.rows_of(mark, report.ids_of(mark))
        warnings += [f"{mark.id} {cause}"] * bool(cause)
        for row in found:
            claims[index.number(row)].append((mark, row))
    if marks and not claims:
        raise InputError(worksheet, f"none of its rows is a student in the report. {warnings[-1]}")
    participants = {}
    for number, ((mark, row), *rivals) in claims.items():
        if rivals:
            other = rivals[0][0].id
            warnings.append(f"{mark.id} and {other} fit the same row, and are left out.")
        else:
            row[grade], participants[number] = _scaled(mark, row[most], worksheet), mark
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return Filled(text.getvalue().encode("utf-8-sig", errors="replace"), warnings, participants)


def _scaled(mark: Mark, maximum: str, path: Path) -> str:
    if not (most := _NUMBER.fullmatch(maximum.strip())):
        raise InputError(path, f"the maximum grade is {maximum[:40]!r}, which is not a number.")
    share = mark.score / mark.max_score if mark.max_score else 0
    return f"{share * float(most[0].replace(',', '.')):.2f}".replace(".", most[1] or ".")


def _read(path: Path) -> tuple[str, list[_Row], list[int]]:
    """The delimiter, the rows from the header on, and the line of each."""
    delimiter, every_row = read_rows(path)
    rows = list(dropwhile(lambda row: _is_title(row.cells), every_row))
    if len(rows) < 2:
        raise InputError(path, f"{_NOT_A_WORKSHEET}: it has no header with students under it.")
    return delimiter, [row.cells for row in rows], [row.line for row in rows]


def _is_title(row: _Row) -> bool:
    return sum(bool(cell.strip()) for cell in row) < 3


def _students(header: _Row, rows: list[_Row], path: Path) -> tuple[int, list[_Row]]:
    """The column of identifiers, and the rows that have one. A row of totals has none."""

    def word(row: _Row, column: int) -> str | None:
        found = _IDENTIFIER.fullmatch("".join(row[column : column + 1]).strip())
        return found[1] if found else None

    def usual(column: int) -> str | None:
        words = Counter(w for row in rows[:50] if (w := word(row, column)) is not None)
        return next((w for w, n in words.most_common(1) if 2 * n >= len(rows[:50])), None)

    # A bare number or `S123` is more likely the university's id than Moodle's.
    found = [n for n in range(len(header)) if len(usual(n) or "") > 2] or [0]
    named = _headed(header, "identifier")
    column = found[0] if named is None else named
    if (prefix := usual(column)) is None:
        cause = "no column holds identifiers such as `Participant 7`"
        raise InputError(path, f"{_NOT_A_WORKSHEET}: {cause}.")
    if named is None and len(found) > 1 and column:
        raise InputError(path, f"several columns could hold the identifiers. {_KEEP_THE_ORDER}")
    return column, [row for row in rows if word(row, column) == prefix]


def _grade_columns(
    header: _Row, rows: list[_Row], named: str | None, path: Path, *, moved: bool
) -> tuple[int, int]:
    """Those of the grade and its maximum. Moodle puts them side by side, in any language."""
    grade, most = _headed(header, named or "grade"), _headed(header, "maximum grade")
    if named and grade is None:
        raise InputError(path, f"there is no column {named!r}.")
    if grade is not None and most is not None:
        return grade, most
    maxima = {
        index
        for index, cell in enumerate(rows[0])
        if _NUMBER.fullmatch(cell.strip())
        and all(row[index].strip() == cell.strip() for row in rows)
    } - {grade}
    if grade is None:
        maxima = {
            index
            for index in maxima
            # Everyone may have the same grade already.
            if index > 1 and index + 1 not in maxima
            if all(_is_grade(row[index - 1].strip(), row[index].strip()) for row in rows)
        }
    elif grade + 1 in maxima:
        return grade, grade + 1
    # Moodle writes 100.00, which a spreadsheet saves as 100.
    found = {index for index in maxima if not rows[0][index].strip().isdecimal()} or maxima
    if grade is None and (moved or len(found) != 1):
        cause = "the columns' order does not show which holds the grade."
        raise InputError(path, f"{cause} Name it with --grade-column. {_KEEP_THE_ORDER}")
    if len(found) != 1:
        cause = "several columns could hold" if found else "no column holds"
        raise InputError(path, f"{cause} the maximum grade. {_KEEP_THE_ORDER}")
    return min(found) - 1 if grade is None else grade, min(found)


def _is_grade(cell: str, maximum: str) -> bool:
    """It has as many digits at most as the maximum, and decimals if that has. An id has not."""
    if not _NUMBER.fullmatch(cell):
        return not cell
    (whole, *decimals), (most, *usual) = re.split("[.,]", cell), re.split("[.,]", maximum)
    return len(whole) <= len(most) and len(decimals) >= len(usual)


def _headed(header: _Row, heading: str) -> int | None:
    return next((n for n, own in enumerate(header) if folded(own) == folded(heading)), None)
