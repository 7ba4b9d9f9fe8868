"""Who may use a lab's server, and with which key."""

import csv
import hmac
import io
from pathlib import Path
from typing import Any

from batchlab.core.lab import Lab
from batchlab.course.settings import Course
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

MOST_CANDIDATES = 2000


def api_key(course: Course, lab: Lab[Any], student: str | None) -> str:
    """Two spellings of an id that get the same variant get the same key."""
    whose = f"api key {course.variant_seed(lab, student or '')}"
    return "sk-" + hmac.new(course.key(lab).encode(), whose.encode(), "sha256").hexdigest()[:32]


def read_roster(path: Path) -> list[str]:
    """A table with an `id` column, or one id on each line."""
    text = decode(read_bytes(path, 4 * MIB), str(path))
    for delimiter in ",;\t":
        try:
            cells = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [(cells.line_num, row) for row in cells if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(path, f"this is not valid CSV ({error}).") from None
        header = [name.strip().lower() for name in rows[0][1]] if rows else []
        if "id" in header:
            place = header.index("id")
            ids = {line: "".join(row[place : place + 1]).strip() for line, row in rows[1:]}
            break
    else:
        ids = {line: "\t".join(row).strip() for line, row in rows}
        if any(set(id) & set(",;\t") for id in ids.values()):
            raise InputError(path, "there are several columns, and none is named id.")
    for line in (line for line, id in ids.items() if not id):
        raise InputError(path, "this row has no id.", line)
    if not 0 < len(ids) <= MOST_CANDIDATES:
        raise InputError(path, f"it lists {len(ids):,} ids. List from 1 to {MOST_CANDIDATES:,}.")
    return list(dict.fromkeys(ids.values()))
