"""Moodle's grading worksheet, filled in."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from batchlab.course.roster import EMAIL, ID, LOGIN, MOODLE, SIS, folded, letters
from batchlab.course.roster_file import open_people
from batchlab.course.worksheet import Worksheet
from batchlab.marks.mark import Mark
from batchlab.marks.report import Report
from batchlab_reference.errors import InputError
from batchlab_reference.formats.numbers import cell_number
from batchlab_reference.formats.tables import Row


class Filled(NamedTuple):
    data: bytes
    warnings: list[str]
    """One for each mark that has no row of its own."""
    participants: dict[str, Mark]
    """By their numbers in the worksheet."""


def filled(report: Report, path: Path, grade_column: str | None) -> Filled:
    table = open_people(path, is_worksheet=True)
    marks, sheet = report.submissions, Worksheet(table, path)
    grade, most = sheet.grade_columns(grade_column)
    warnings = [
        f"Line {row.line} of the worksheet names no participant, and is not changed."
        for row in sheet.others
    ]
    # Other ids are looked for among the name, the e-mail address and the id number. These stand
    # before the grade unless they were moved. After it comes what students typed online.
    ids = {folded(id) for mark in marks for id in (mark.id, mark.name or mark.id)}
    before = (folded(cell) for row in sheet.participants for cell in row.cells[1:grade])
    last = grade if not sheet.identifier and ids.intersection(before) else len(sheet.header)
    index = _Index(sheet, {*range(last)} - {sheet.identifier, grade, most})
    claims = defaultdict(list)
    for mark in marks:
        found, cause = index.rows_of(mark, report.ids_of(mark))
        warnings += [f"{mark.id} {cause}"] * bool(cause)
        for row in found:
            claims[sheet.number(row)].append((mark, row))
    if marks and not claims:
        raise InputError(path, f"none of its rows is a student in the report. {warnings[-1]}")
    participants = {}
    for number, ((mark, row), *rivals) in claims.items():
        if rivals:
            warnings.append(f"{mark.id} and {rivals[0][0].id} fit the same row, and are left out.")
        else:
            row.cells[grade], participants[number] = _scaled(mark, row, most, path), mark
    text = io.StringIO()
    writer = csv.writer(text, delimiter=table.delimiter)
    writer.writerows(row.cells for row in (table.header, *table.rows))
    return Filled(text.getvalue().encode("utf-8-sig", errors="replace"), warnings, participants)


def _scaled(mark: Mark, row: Row, column: int, path: Path) -> str:
    if math.isnan(most := cell_number(maximum := row.cells[column])):
        cause = f"the maximum grade is {maximum[:40]!r}, which is not plainly a number."
        raise InputError(path, cause, row.line)
    share = mark.score / mark.max_score if mark.max_score else 0
    return f"{share * most:.2f}".replace(".", "," if "," in maximum[-3:] else ".")


class _Index:
    """Which rows a mark belongs in."""

    def __init__(self, sheet: Worksheet, columns: set[int]) -> None:
        self.identifier, self.name = sheet.identifier, sheet.name
        self.by_number = {sheet.number(row): row for row in sheet.participants}
        self.by_cell: dict[str, list[Row]] = defaultdict(list)
        self.by_group: dict[str, list[Row]] = defaultdict(list)
        for row in sheet.participants:
            for cell in {folded(row.cells[column]) for column in columns}:
                self.by_cell[cell].append(row)
            for cell in {letters(row.cells[column]) for column in columns - {self.name}}:
                self.by_group[cell].append(row)

    def rows_of(self, mark: Mark, ids: Mapping[str, str]) -> tuple[list[Row], str]:
        """One, or those of a group's members. If there is none, the cause."""
        if MOODLE in ids and ID not in ids:
            return self._of_a_folder(ids[MOODLE], mark.name or "")
        for id in [ids[kind] for kind in (EMAIL, SIS, LOGIN, ID) if kind in ids] or [mark.id]:
            if len(found := self.by_cell.get(folded(id), [])) > 1:
                return [], f"fits {len(found)} rows, and is left out."
            if found:
                return found, ""
        if MOODLE in ids:
            return self._of_a_folder(ids[MOODLE], mark.name or "", in_a_group=False)
        return [], "is not in the worksheet."

    def _of_a_folder(
        self, number: str, name: str, *, in_a_group: bool = True
    ) -> tuple[list[Row], str]:
        """A group's folder has the group's number, which may also be some participant's."""
        row, words = self.by_number.get(number), letters(name)
        own = letters(row.cells[self.name]) if row and self.name is not None else ""
        if in_a_group and words and words != own and (members := self.by_group.get(words)):
            return members, ""
        # Under blind marking, the folder is named as the row's identifier is.
        is_blind = row and letters(row.cells[self.identifier]).endswith(words + number)
        if row and (is_blind or (own and words.endswith(own))):
            return [row], ""
        if row:
            return [], f"is {name}, but that number is another's in the worksheet. It is left out."
        return [], "is not in the worksheet."
