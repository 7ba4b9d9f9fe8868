"""Moodle's grading worksheet. Its headings are in the site's language, so its cells tell more."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from batchlab.course.roster import Student, folded
from batchlab_reference.errors import InputError
from batchlab_reference.formats.numbers import cell_number
from batchlab_reference.formats.tables import Row, Table

NOT_A_WORKSHEET = "this is not a grading worksheet as Moodle exports it"
_KEEP_THE_ORDER = "If you have moved columns, use the worksheet as Moodle exports it."
_IDENTIFIER = re.compile(r"(\D*)(\d{1,18})")
# Under blind marking, the status stands where the name would.
_STATUS = ("status", "statut", "estado", "stato")
_EXTENSION = re.compile(r"Extension granted until:? *(.+?)(?: - |$)")
_LATE = re.compile(r"\b(late|overdue)\b")
_CLOCK = re.compile(r"\d{4}.*\d[:.h]\d\d")


class Worksheet:
    """Which rows are participants, and which columns hold their identifier, name and grade."""

    def __init__(self, table: Table, path: Path) -> None:
        self.path, self.header, rows = path, table.header.cells, list(table.rows)
        usual = [_usual_word(rows[:50], column) for column in range(len(self.header))]
        # A bare number or `S123` is more likely the university's id than Moodle's.
        found = [column for column, word in enumerate(usual) if len(word or "") > 2] or [0]
        headed = self.headed("identifier")
        self.identifier = column = found[0] if headed is None else headed
        if usual[column] is None:
            cause = "no column holds identifiers such as `Participant 7`"
            raise InputError(path, f"{NOT_A_WORKSHEET}: {cause}.")
        if headed is None and len(found) > 1 and column:
            raise InputError(path, f"several columns could hold the identifiers. {_KEEP_THE_ORDER}")
        self.participants = [row for row in rows if _word(row, column) == usual[column]]
        self.others = [row for row in rows if _word(row, column) != usual[column]]
        for line, cells in self.participants:
            if len(cells) != len(self.header):
                cause = f"the row has {len(cells)} cells, but the header has {len(self.header)}"
                raise InputError(path, f"{NOT_A_WORKSHEET}: {cause}.", line)

    @property
    def name(self) -> int | None:
        if (headed := self.headed("full name")) is not None:
            return headed
        after = self.identifier + 1
        return (
            after
            if after < len(self.header) and folded(self.header[after]) not in _STATUS
            else None
        )

    @cached_property
    def maxima(self) -> set[int]:
        """The columns that hold one number throughout, as that of the maximum grade does."""
        first = self.participants[0].cells
        return {
            column
            for column, cell in enumerate(first)
            if _is_number(cell) and all(row.cells[column] == cell for row in self.participants)
        }

    def number(self, row: Row) -> str:
        return re.split(r"\D", row.cells[self.identifier])[-1]

    def completed(self, student: Student, row: Row) -> Student:
        """With what only a worksheet says of them."""
        # Those who may see through blind marking get `Participant 7 (Ada Lovelace)`.
        seen = re.fullmatch(rf"(\D+){self.number(row)} \((.+)\)", student.name)
        pseudonym = seen[1] if seen else _word(row, self.identifier) or ""
        student = replace(student, name=seen[2] if seen else student.name, pseudonym=pseudonym)
        if self.headed("last modified (submission)") is None:
            # Before the grade, a date in another language may be an extension.
            cells = zip(self.header[: max(self.maxima, default=0)], row.cells, strict=False)
            dates = (f"{heading}: {cell[:200]}" for heading, cell in cells)
            return replace(student, extension=next(filter(_CLOCK.search, dates), ""))
        status, due = (
            "" if (column := self.headed(heading)) is None else row.cells[column][:500]
            for heading in ("status", "due date")
        )
        granted = _EXTENSION.search(status)
        extension, is_late = granted[1] if granted else "", bool(_LATE.search(status))
        return replace(student, due=due.strip(" -"), extension=extension, is_late=is_late)

    def headed(self, heading: str) -> int | None:
        return next(
            (n for n, own in enumerate(self.header) if folded(own) == folded(heading)), None
        )

    def grade_columns(self, heading: str | None) -> tuple[int, int]:
        """Those of the grade and its maximum. Moodle puts them side by side, in any language."""
        grade, most = self.headed(heading or "grade"), self.headed("maximum grade")
        if heading and grade is None:
            raise InputError(self.path, f"there is no column {heading!r}.")
        if grade is not None and most is not None:
            return grade, most
        maxima, rows = self.maxima - {grade}, [row.cells for row in self.participants]
        if grade is None:
            maxima = {
                index
                for index in maxima
                # Everyone may have the same grade already.
                if index > 1 and index + 1 not in maxima
                if all(_is_grade(row[index - 1], row[index]) for row in rows)
            }
        elif grade + 1 in maxima:
            return grade, grade + 1
        # Moodle writes 100.00, which a spreadsheet saves as 100.
        found = {index for index in maxima if not rows[0][index].isdecimal()} or maxima
        if grade is None and (self.identifier or len(found) != 1):
            cause = "the columns' order does not show which holds the grade."
            raise InputError(self.path, f"{cause} Name it with --grade-column. {_KEEP_THE_ORDER}")
        if len(found) != 1:
            cause = "several columns could hold" if found else "no column holds"
            raise InputError(self.path, f"{cause} the maximum grade. {_KEEP_THE_ORDER}")
        return min(found) - 1 if grade is None else grade, min(found)


def _word(row: Row, column: int) -> str | None:
    """The `Participant ` of `Participant 7`."""
    found = _IDENTIFIER.fullmatch("".join(row.cells[column : column + 1]))
    return found[1] if found else None


def _usual_word(rows: Sequence[Row], column: int) -> str | None:
    words = Counter(word for row in rows if (word := _word(row, column)) is not None)
    return next((word for word, count in words.most_common(1) if 2 * count >= len(rows)), None)


def _is_number(cell: str) -> bool:
    return math.isfinite(cell_number(cell))


def _is_grade(cell: str, maximum: str) -> bool:
    """It has as many digits at most as the maximum, and decimals if that has. An id has not."""
    if not _is_number(cell):
        return not cell
    (whole, *decimals), (most, *usual) = re.split("[.,]", cell), re.split("[.,]", maximum)
    return len(whole) <= len(most) and len(decimals) >= len(usual)
