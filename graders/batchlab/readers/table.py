"""Small tables of numbers, as scripts and spreadsheets save them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from batchlab.core.text import near_miss
from batchlab.readers.numbers import NumberError, decimal_mark, parse_number
from batchlab.readers.pairs import Entry, Fields, Values, settle
from batchlab_reference.errors import InputError
from batchlab_reference.formats.tables import DELIMITERS, Row, find_table

# A comment that fills its line stays, as it may be the header.
_REMARK = re.compile(r"(?<!^)#.*|(?:^|\s)//.*")


def read_table(text: str, columns: Fields, wanted: Sequence[int], name: str) -> dict[int, Values]:
    """The rows whose first column is one of `wanted`, in any order and among any others."""

    def rate(cells: list[str]) -> int:
        return len(columns.keys() & map(_heading, cells))

    # What a script logs around its table may hold anything, a lone quote included.
    table = find_table(
        "\n".join(map(_without_remark, text.split("\n"))),
        name,
        rate,
        delimiters=f"{DELIMITERS} ",
        within=None,
        strict=False,
    )
    if not table:
        raise InputError(name, f"there is no header. The first row should be {','.join(columns)}")
    header = [_heading(cell) for cell in table.header.cells]
    _check_header(header, columns, name, table.header.line)
    rows = [row for row in table.rows if not row.cells[0].startswith("#")]
    rows = _without_unnamed_index(rows, len(header))
    cells_only = (cell for _, cells in rows if len(cells) > 1 for cell in cells)
    mark = decimal_mark(cells_only, assumed="," if table.delimiter == ";" else None)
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


def _without_remark(line: str) -> str:
    line = _REMARK.sub("", line.strip(" "))
    return line.replace('"', "") if line.count('"') % 2 else line


def _heading(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def _check_header(header: list[str], columns: Fields, name: str, line: int) -> None:
    for column in columns:
        if header.count(column) > 1:
            raise InputError(name, f"there are two columns named {column}.", line)
        if column not in header:
            close = near_miss(column, set(header) - set(columns))
            hint = f" Is {close!r} meant to be {column}?" if close else ""
            raise InputError(name, f"the column {column} is missing.{hint}", line)


def _without_unnamed_index(rows: list[Row], width: int) -> list[Row]:
    """R, and pandas when it prints, number the rows and give that column no heading."""
    full = [cells for _, cells in rows if len(cells) >= width and cells[0].isdecimal()]
    numbered = len(full) > 1 and all(
        len(cells) == width + 1 and len(cells[0]) < 9 for cells in full
    )
    if numbered and all(int(b[0]) - int(a[0]) == 1 for a, b in pairwise(full)):
        return [Row(line, cells[1:]) for line, cells in rows]
    return rows
