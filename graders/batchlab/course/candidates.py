"""Who may use a lab's server, and with which key."""

import hmac
from pathlib import Path
from typing import Any

from batchlab.core.lab import Lab
from batchlab.course import roster_file
from batchlab.course.settings import Course
from batchlab_reference.errors import InputError
from batchlab_reference.formats.tables import MAX_BYTES, open_table, split_rows
from batchlab_reference.formats.text import decode, read_bytes, unpasted

MOST_CANDIDATES = 2000


def api_key(course: Course, lab: Lab[Any], student: str | None) -> str:
    """Two spellings of an id that get the same variant get the same key."""
    whose = f"api key {course.variant_seed(lab, student or '')}"
    return "sk-" + hmac.new(course.key(lab).encode(), whose.encode(), "sha256").hexdigest()[:32]


def read_roster(path: Path) -> list[str]:
    """A course's roster, so that the ids are those of its handouts, or one id on each line."""
    if open_table(path, roster_file.header_rating):
        ids = [student.id for student in roster_file.read_roster(path).students]
    else:
        text = unpasted(decode(read_bytes(path, MAX_BYTES), str(path)))
        rows = list(split_rows(text, str(path), ","))
        if wide := next((row for row in rows if any(row.cells[1:])), None):
            raise InputError(path, "no column is headed id, so give one id a line.", wide.line)
        ids = [row.cells[0] for row in rows]
    if not 0 < len(ids) <= MOST_CANDIDATES:
        raise InputError(path, f"it lists {len(ids):,} ids. List from 1 to {MOST_CANDIDATES:,}.")
    return list(dict.fromkeys(ids))
