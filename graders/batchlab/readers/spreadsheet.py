"""A CSV file of people, as a course platform exports it or a spreadsheet saves it."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

MAX_BYTES = 64 * MIB
MAX_SEPARATORS = 4_000_000


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that are not empty."""
    text = decode(read_bytes(path, MAX_BYTES), str(path))
    # Text that was pasted through a chat gains fences.
    text = re.sub(r"(?m)^```\w*+$", "", text)
    if sum(map(text.count, "\n,;\t")) > MAX_SEPARATORS:
        raise InputError(path, f"the file holds over {MAX_SEPARATORS:,} separators and line ends.")
    # A title may stand above the header, but holds fewer delimiters.
    top = [line for line in text[:100_000].split("\n") if line.strip(",;\t ")][:5]
    delimiter = max(",;\t|", key=lambda sign: sorted(line.count(sign) for line in top)[-2:])
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    # A cell may hold all that a student typed online.
    usual = csv.field_size_limit(MAX_BYTES)
    try:
        return delimiter, [Row(reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(path, f"this is not a CSV file ({error}).", reader.line_num) from None
    finally:
        csv.field_size_limit(usual)
