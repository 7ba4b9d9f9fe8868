"""Small tables of numbers, as scripts and spreadsheets save them."""

import csv
import re
from collections.abc import Sequence
from itertools import pairwise

from batchlab.core.text import near_miss
from batchlab.readers.numbers import NumberError, decimal_mark, parse_number
from batchlab.readers.pairs import Entry, Fields, Values, settle, uncommented
from batchlab_reference.errors import InputError

_DELIMITERS = ",;\t| "
_LONGEST_LINE = 4000

_Row = tuple[int, list[str]]


def read_table(text: str, columns: Fields, wanted: Sequence[int], name: str) -> dict[int, Values]:
    """The rows whose first column is one of `wanted`, in any order and among any others."""
    # A header may stand in a comment, as NumPy writes it.
    lines = [(n, content.lstrip("# ")) for n, content in enumerate(text.split("\n"), start=1)]
    header_line, delimiter, header = _find_header(lines, columns, name)
    rows = [
        (line, cells)
        for line, content in uncommented(text)
        if line > header_line and any(cells := _cells(content, delimiter))
    ]
    rows = _without_unnamed_index(rows, len(header))
    # Spreadsheets turn to semicolons where the comma is the decimal mark.
    cells_only = (cell for _, cells in rows if len(cells) > 1 for cell in cells)
    mark = decimal_mark(cells_only, assumed="," if delimiter == ";" else None)

    key, *others = columns
    entries: dict[int, list[Entry]] = {value: [] for value in wanted}
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        try:
            value = parse_number(row.get(key, ""), columns[key], mark).value
        except NumberError:
            continue  # A repeated header, a total or a log line.
        if value not in entries or (len(cells) == 1 and re.search(r"[^\W\d]", cells[0])):
            continue
        if any(cells[len(header) :]):
            cause = f"the row has {len(cells)} cells, but the header has {len(header)}."
            raise InputError(name, f"{cause} Is a comma used inside a number?", line)
        entries[int(value)] += [Entry(column, row.get(column, ""), line) for column in others]

    if absent := [str(value) for value in wanted if not entries[value]]:
        raise InputError(name, f"there is no row for {key} {', '.join(absent)}.")
    return {
        value: {
            column: settle([e for e in found if e.key == column], columns[column], mark, name)
            for column in others
        }
        for value, found in entries.items()
    }


def _cells(content: str, delimiter: str) -> list[str]:
    content = content[:_LONGEST_LINE].replace("\0", "")
    if delimiter == " ":
        content = " ".join(content.split())
    cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(
    lines: list[tuple[int, str]], columns: Fields, name: str
) -> tuple[int, str, list[str]]:
    best: tuple[int, int, list[str]] = (0, 0, [])
    for line, content in lines:
        if not any(column[:3] in content.lower() for column in columns):
            continue
        for delimiter in _DELIMITERS:
            header = [
                re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in _cells(content, delimiter)
            ]
            present = sum(column in header for column in columns)
            if present == len(columns):
                if repeated := [column for column in columns if header.count(column) > 1]:
                    raise InputError(name, f"there are two columns named {repeated[0]}.", line)
                return line, delimiter, header
            if present > best[0]:
                best = present, line, header
    present, line, header = best
    if not present:
        raise InputError(name, f"there is no header. The first row should be {','.join(columns)}")
    column = next(column for column in columns if column not in header)
    close = near_miss(column, set(header) - set(columns))
    hint = f" Is {close!r} meant to be {column}?" if close else ""
    raise InputError(name, f"the column {column} is missing.{hint}", line)


def _without_unnamed_index(rows: list[_Row], width: int) -> list[_Row]:
    """R, and pandas when it prints, number the rows and give that column no heading."""
    full = [cells for _, cells in rows if len(cells) >= width and cells[0].isdecimal()]
    numbered = len(full) > 1 and all(
        len(cells) == width + 1 and len(cells[0]) < 9 for cells in full
    )
    if numbered and all(int(b[0]) - int(a[0]) == 1 for a, b in pairwise(full)):
        return [(line, cells[1:]) for line, cells in rows]
    return rows
