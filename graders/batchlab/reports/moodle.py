"""Moodle's grading worksheet, filled in. Its headings are in the site's language."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from pathlib import Path

from batchlab.marks.mark import Mark
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

MAX_BYTES = 64 * MIB
MAX_SEPARATORS = 4_000_000

_NUMBER = re.compile(r"\d{1,9}(?:([.,])\d{1,9})?")
_NOT_A_WORKSHEET = "this is not a grading worksheet as Moodle exports it"

_Row = list[str]


def filled(
    marks: Sequence[Mark], worksheet: Path, grade_column: str | None, *, from_moodle: bool
) -> tuple[bytes, list[str]]:
    """The worksheet with the marks, and a warning for each that has no row of its own."""
    delimiter, (header, *rows) = _read(worksheet)
    grade = _grade_column(header, rows, grade_column, worksheet)
    by_number, by_other = defaultdict(list), defaultdict(list)
    for row in rows:
        by_number[re.split(r"\D", row[0].strip())[-1]].append(row)
        # Other ids are looked for among the name, the e-mail address and the id number.
        for cell in set(map(_folded, row[1:grade])):
            by_other[cell].append(row)
    claims, warnings = defaultdict(list), []
    for mark in marks:
        # A folder that was added to a download has no name, and its id is not Moodle's.
        index = by_number if from_moodle and mark.name else by_other
        if len(found := index.get(_folded(mark.id), [])) == 1:
            claims[id(found[0])].append((mark, found[0]))
        elif found:
            warnings.append(f"{mark.id} fits {len(found)} rows, and is left out.")
        else:
            warnings.append(f"{mark.id} is not in the worksheet.")
    if marks and not claims:
        raise InputError(worksheet, f"none of its rows is a student in the report. {warnings[0]}")
    for (mark, row), *rivals in claims.values():
        if rivals:
            other = rivals[0][0].id
            warnings.append(f"{mark.id} and {other} fit the same row, and are left out.")
        else:
            row[grade] = _scaled(mark, row[grade + 1], worksheet)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue().encode("utf-8-sig", errors="replace"), warnings


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def _scaled(mark: Mark, maximum: str, path: Path) -> str:
    if not (most := _NUMBER.fullmatch(maximum.strip())):
        raise InputError(path, "the grade column is not followed by a maximum grade.")
    share = mark.score / mark.max_score if mark.max_score else 0
    return f"{share * float(most[0].replace(',', '.')):.2f}".replace(".", most[1] or ".")


def _read(path: Path) -> tuple[str, list[_Row]]:
    text = decode(read_bytes(path, MAX_BYTES), str(path))
    if sum(map(text.count, "\n,;\t")) > MAX_SEPARATORS:
        raise InputError(
            path, f"the worksheet holds over {MAX_SEPARATORS:,} separators and line ends."
        )
    # A title may stand above the header, but holds fewer delimiters.
    top = [line for line in text[:100_000].split("\n") if line.strip(",;\t ")][:5]
    delimiter = max(",;\t", key=lambda sign: sorted(line.count(sign) for line in top)[-2:])
    rows = list(dropwhile(lambda found: _is_title(found[1]), _rows(text, delimiter, path)))
    if len(rows) < 2:
        raise InputError(path, f"{_NOT_A_WORKSHEET}: it has no header with students under it.")
    width = len(rows[0][1])
    for line, row in rows:
        if len(row) != width:
            cause = f"the row has {len(row)} cells, but the header has {width}"
            raise InputError(path, f"{_NOT_A_WORKSHEET}: {cause}.", line)
    return delimiter, [row for _, row in rows]


def _is_title(row: _Row) -> bool:
    return sum(bool(cell.strip()) for cell in row) < 3


def _rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, _Row]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    # A cell may hold all that a student typed online.
    usual = csv.field_size_limit(MAX_BYTES)
    try:
        yield from ((reader.line_num, row) for row in reader if "".join(row).strip())
    except csv.Error as error:
        raise InputError(path, f"this is not a CSV file ({error}).", reader.line_num) from None
    finally:
        csv.field_size_limit(usual)


def _grade_column(header: _Row, rows: list[_Row], named: str | None, path: Path) -> int:
    """The grade stands before the maximum, which is the same for everyone."""
    if named:
        headings = [_folded(heading) for heading in header[:-1]]
        if _folded(named) not in headings:
            raise InputError(path, f"there is no column {named!r}.")
        return headings.index(_folded(named))
    found = {
        index - 1
        for index in range(2, len(header))
        if _NUMBER.fullmatch(rows[0][index].strip())
        and all(row[index].strip() == rows[0][index].strip() for row in rows)
        and all(_NUMBER.fullmatch(row[index - 1].strip() or "0") for row in rows)
    }
    # Everyone may have the same grade already.
    found = {index for index in found if index + 1 not in found}
    # Moodle writes 100.00, which a spreadsheet saves as 100.
    exact = {index for index in found if not rows[0][index + 1].strip().isdecimal()}
    if len(exact or found) != 1:
        cause = "several columns could hold" if found else "no column holds"
        raise InputError(path, f"{cause} a maximum grade. Name the grade's with --grade-column.")
    return min(exact or found)
