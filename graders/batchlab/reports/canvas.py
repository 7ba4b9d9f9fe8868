"""What Canvas imports: a gradebook, and feedback for its Re-Upload Submissions."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from batchlab.core.result import Points, tidy
from batchlab.course.roster import CANVAS, EMAIL, ID, LOGIN, SIS, folded
from batchlab.intake.receipt import ANONYMOUS, ATTACHMENT
from batchlab.marks.mark import Mark
from batchlab.reports.gradebooks import table
from batchlab_reference.errors import InputError


class Column(NamedTuple):
    heading: str
    out_of: Points

    def scaled(self, score: Points, max_score: Points) -> Points:
        """Canvas takes a score as it is, whatever the assignment is worth."""
        return tidy(score * self.out_of / max_score) if max_score else 0


class Row(NamedTuple):
    id: str
    name: str | None
    ids: Mapping[str, str]
    scores: Sequence[Points | None]


def known_column(title: str, points: Mapping[str, float]) -> Column | None:
    """The assignment of this title in Canvas's own gradebook, where it is headed `Lab 2 (4711)`."""
    found = [
        Column(heading, tidy(worth))
        for heading, worth in points.items()
        if folded(title) in (folded(heading), folded(re.sub(r" \(\d+\)$", "", heading)))
    ]
    if len(found) > 1:
        choices = " or ".join(column.heading for column in found)
        raise InputError("--title", f"several assignments have this title. Give {choices}.")
    return found[0] if found else None


def gradebook(columns: Sequence[Column], students: Sequence[Row]) -> tuple[bytes, list[str]]:
    """With a warning for each student whom Canvas could not find."""
    rows: list[Sequence[object]] = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *(c.heading for c in columns)],
        ["Points Possible", "", "", "", "", *(column.out_of for column in columns)],
    ]
    warnings = []
    for student in students:
        if any(ids := _three_ids(student.ids or {ID: student.id})):
            rows.append([student.name or student.id, *ids, "", *student.scores])
        else:
            warnings.append(f"{student.id} has no id that Canvas knows, and is left out.")
    return table(rows, for_spreadsheet=False), warnings


def _three_ids(ids: Mapping[str, str]) -> list[str]:
    """Canvas goes by whichever is filled in. A number from elsewhere must not pass for its own."""
    if any(known := [ids.get(kind, "") for kind in (CANVAS, SIS, LOGIN)]) or ANONYMOUS in ids:
        return known
    id = ids.get(ID) or ids.get(EMAIL, "")
    return ["", id, ""] if id.isdecimal() else ["", "", id]


def feedback_name(mark: Mark) -> str | None:
    """Canvas finds the submission by the first two numbers. Work by e-mail has no attachment."""
    ids = mark.ids or {}
    if CANVAS not in ids or ATTACHMENT not in ids:
        return None
    return f"student_{ids[CANVAS]}_{ids[ATTACHMENT]}_feedback"
