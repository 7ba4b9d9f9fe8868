"""The one reader of tables: CSV with any usual delimiter, and Excel's workbooks."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode_guessing, read_bytes, unpasted

DELIMITERS = ",;\t|"
MAX_BYTES = 64 * MIB
MAX_CELLS = 4_000_000
HEADER_WITHIN = 50
_LINE = re.compile(r".+\n?|\n")

Rating = Callable[[list[str]], int]
"""How well a row would do as the header. 0 means not at all."""


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    header: Row
    rows: Iterable[Row]
    """Without blank rows, rules, and the repeated headers of joined files."""
    delimiter: str = ","
    above: tuple[Row, ...] = ()
    guessed_encoding: str = ""

    @property
    def decimal_mark(self) -> str | None:
        """Spreadsheets turn to semicolons where the comma is the decimal mark."""
        return {",": ".", ";": ","}.get(self.delimiter)


def open_table(path: Path, rate: Rating) -> Table | None:
    """The table in a CSV file or a workbook. None if no row would do as its header."""
    data, name = read_bytes(path, MAX_BYTES), str(path)
    if data.startswith(b"PK\x03\x04"):
        return _workbook_table(data, name, rate)
    text, guessed = decode_guessing(data, name)
    _check_cells(sum(map(text.count, f"\n{DELIMITERS}")), name)
    table = find_table(unpasted(text), name, rate)
    return table and table._replace(rows=list(table.rows), guessed_encoding=guessed)


def find_table(
    text: str,
    name: str,
    rate: Rating,
    *,
    delimiters: str = DELIMITERS,
    within: int | None = HEADER_WITHIN,
    strict: bool = True,
) -> Table | None:
    """The header is the row that rates best under any delimiter, and so it shows the delimiter."""
    best, found, top = 0, None, []
    filled = ((line, match) for line, match in _lines(text) if match[0].strip(f"{DELIMITERS} \n"))
    for line, match in islice(filled, within):
        top.append(Row(line, [match[0].strip()]))
        # NumPy writes the header as a comment.
        start = match.end() - len(match[0].lstrip("# "))
        # Only a heading in quotes can go on over several lines.
        head = text[start : min(start + 100_000, len(text) if '"' in match[0] else match.end())]
        for delimiter in [sign for sign in delimiters if sign in match[0]] or delimiters[:1]:
            header = next(split_rows(head, name, delimiter, strict=False), None)
            if header and (rating := rate(header.cells)) > best:
                best, found = rating, (Row(line, header.cells), delimiter, start, len(top) - 1)
    if not found:
        return None
    header, delimiter, start, above = found
    rows = split_rows(text[start:], name, delimiter, header.line, strict=strict)
    return Table(header, _under(header, rows), delimiter, tuple(top[:above]))


def split_rows(
    text: str, name: str, delimiter: str, first_line: int = 1, *, strict: bool = True
) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    # Spaces after a closing quote, or at the end of a line, have one meaning.
    padding = re.compile(rf'(?<=") +(?={re.escape(delimiter)}|$)(?! )', re.MULTILINE)
    lines = (padding.sub("", m[0]) if '"' in m[0] else m[0] for _, m in _lines(text))
    # A cell may hold all that a student typed online.
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            if "".join(cells := [cell.strip() for cell in row]).strip("-:"):
                yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        cause = (
            f"this row is not valid CSV ({error}). Is a quote missing, or is there one too many?"
        )
        raise InputError(name, cause, line) from None


def _lines(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    return enumerate(_LINE.finditer(text), start=1)


def _under(header: Row, rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if row.line > header.line and row.cells != header.cells)


def _check_cells(count: int, name: str) -> None:
    if count > MAX_CELLS:
        raise InputError(name, f"the table has over {MAX_CELLS:,} cells.")


def _workbook_table(data: bytes, name: str, rate: Rating) -> Table | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = dict(_sheets(data, name))
    except InputError:
        raise
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise.
        cause = "this is not a workbook that can be read. Save it as .xlsx or as CSV."
        raise InputError(name, cause) from None
    tables = {}
    for title, rows in sheets.items():
        header = max(rows[:HEADER_WITHIN], key=lambda row: rate(row.cells), default=None)
        if header and rate(header.cells):
            above = tuple(rows[: rows.index(header)])
            tables[title] = Table(header, list(_under(header, rows)), above=above)
    if len(tables) > 1:
        titles = " and ".join(repr(title) for title in list(tables)[:2])
        raise InputError(name, f"the sheets {titles} could each hold the table. Keep one.")
    return next(iter(tables.values()), None)


def _sheets(data: bytes, name: str) -> Iterator[tuple[str, list[Row]]]:
    import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > 4 * MAX_BYTES:
        raise InputError(name, f"the workbook unpacks to over {4 * MAX_BYTES // MIB} MiB.")
    count = 0
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True):
        # The size that a sheet states may be wrong, and would cut it short.
        sheet.reset_dimensions()
        rows = []
        for line, row in enumerate(sheet.rows, start=1):
            _check_cells(count := count + len(row) + 1, name)
            if any(cells := [_cell_text(cell) for cell in row]):
                rows.append(Row(line, cells))
        width = max((len(row.cells) for row in rows), default=0)
        _check_cells(width * len(rows), name)
        yield sheet.title, [Row(n, cells + [""] * (width - len(cells))) for n, cells in rows]


def _cell_text(cell: Any) -> str:
    # A date with no time of day is stored as midnight.
    if isinstance(cell.value, datetime) and "h" not in cell.number_format.lower():
        return str(cell.value).removesuffix(" 00:00:00")
    return "" if cell.value is None else str(cell.value).strip()
