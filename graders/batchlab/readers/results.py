"""Result files: `key=value` pairs or a small table, among any comments and log lines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from batchlab.core.text import near_miss
from batchlab.readers.numbers import (
    Kind,
    NotANumber,
    Number,
    NumberError,
    decimal_mark,
    parse_number,
)
from batchlab_reference.errors import InputError
from batchlab_reference.formats.tables import DELIMITERS, Row, find_table

Fields = Mapping[str, Kind]
Values = dict[str, Number]

_COMMENT = re.compile(r"#.*|(?:^|\s)//.*")
_SEPARATOR = r"[\"'`*]{0,2}[^\S\n]{0,80}[=:\uff1a\uff1d]"
_ANY_KEY = re.compile(rf"(?<![\w-])([^\W\d][\w-]{{0,40}}(?: [^\W\d][\w-]{{0,40}})?){_SEPARATOR}")
_LONGEST_VALUE = 200
# A comment that fills its line stays, as it may be the header.
_REMARK = re.compile(r"(?<!^)#.*|(?:^|\s)//.*")


class Entry(NamedTuple):
    """One place where a file gives a field a value."""

    key: str
    text: str
    line: int


def read_pairs(text: str, fields: Fields, name: str) -> Values:
    entries = list(_entries(text, fields))
    mark = decimal_mark(entry.text for entry in entries)
    values = {}
    for key, kind in fields.items():
        own = [entry for entry in entries if entry.key == key]
        if not own:
            raise _missing(key, text, fields, name)
        values[key] = settle(own, kind, mark, name)
    return values


def labelled_numbers(text: str, fields: Fields) -> dict[str, list[Number]]:
    """Every readable value of each field. A script's output may well give several."""
    entries = list(_entries(text, fields))
    mark = decimal_mark(entry.text for entry in entries)
    found: dict[str, list[Number]] = {}
    for entry in entries:
        try:
            number = parse_number(entry.text, fields[entry.key], mark)
        except NumberError:
            continue
        found.setdefault(entry.key, []).append(number)
    return found


def settle(entries: list[Entry], kind: Kind, mark: str | None, name: str) -> Number:
    """The one value that a field's entries give: the most precise, if they agree."""
    numbers: list[tuple[Number, int]] = []
    placeholder = None
    for key, text, line in entries:
        try:
            numbers.append((parse_number(text, kind, mark), line))
        except NotANumber as cause:
            # Beside a real value, this is a log line that happens to use the key.
            placeholder = placeholder or InputError(name, f"{key} {cause}", line)
        except NumberError as cause:
            raise InputError(name, f"{key} {cause}", line) from None
    if placeholder and not numbers:
        raise placeholder
    best, best_line = min(numbers, key=lambda found: found[0].rounding)
    for number, line in numbers:
        if not number.agrees(best):
            raise InputError(
                name,
                f"{entries[0].key} has two different values: {number} here, and {best} on line "
                f"{best_line}. Keep one.",
                line,
            )
    return best


def uncommented(text: str) -> Iterator[tuple[int, str]]:
    for line, content in enumerate(text.split("\n"), start=1):
        yield line, _COMMENT.sub("", content)


def _entries(text: str, fields: Fields) -> Iterator[Entry]:
    keys = "|".join(map(re.escape, fields))
    pattern = re.compile(rf"(?<!\w)({keys}){_SEPARATOR}", re.IGNORECASE | re.ASCII)
    for line, content in uncommented(text.replace("\u00a0", " ")):
        for match in pattern.finditer(content):
            yield Entry(match[1].lower(), content[match.end() : match.end() + _LONGEST_VALUE], line)


def _missing(key: str, text: str, fields: Fields, name: str) -> InputError:
    others: dict[str, int] = {}
    for line, content in uncommented(text[:20_000]):
        for label in _ANY_KEY.findall(content):
            if label.split()[-1].lower() not in fields:
                others.setdefault(label, line)
    if close := near_miss(key, others):
        return InputError(name, f"{key} is missing. Is {close!r} meant to be {key}?", others[close])
    form = " ".join(f"{field}=<number>" for field in fields)
    return InputError(name, f"{key} is missing. The file should read: {form}")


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
