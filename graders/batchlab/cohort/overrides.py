"""An instructor's own marks. We only read their file, so they outlast any regrading."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from batchlab.model import Rubric
from batchlab.reports.json_report import Entry
from batchlab.storage import write_atomically
from batchlab.submission.documents import read_document
from batchlab.submission.pairs import near_miss
from batchlab_reference.formats.text import InputError

NAME = "overrides.yaml"

Overrides = Mapping[str, Mapping[str, Mapping[str, Any]]]

_TEMPLATE = b"""\
# Marks that you set yourself, by student and step. Run `batchlab grade` again to apply them.
# Students see the reason on their feedback page.
format: 1
overrides:
#  ada:
#    6: {points: 15, reason: "Showed the Poisson model in office hours."}
"""


def read(out: Path, ids: Collection[str], rubric: Rubric) -> Overrides:
    """By student, as the report spells the id."""
    path = out / NAME
    if not path.exists():
        write_atomically(path, _TEMPLATE)
    if path.is_file() and path.read_bytes() == _TEMPLATE:
        return {}
    found = {}
    for typed, steps in (read_document(path, "overrides").get("overrides") or {}).items():
        meant = [typed] if typed in ids else [id for id in ids if id.lower() == typed.lower()]
        if len(meant) != 1:
            hint = f" Is it meant to be {close}?" if (close := near_miss(typed, ids)) else ""
            raise InputError(path, f"no upload has the id {typed}.{hint}")
        if meant[0] in found:
            raise InputError(path, f"{meant[0]} is given twice. Keep one.")
        for step, override in steps.items():
            if int(step) not in rubric.points:
                raise InputError(path, f"{typed}: the lab has no step {step}.")
            if override["points"] > (most := rubric.points[int(step)]):
                raise InputError(path, f"{typed}: step {step} is worth at most {most} points.")
        found[meant[0]] = steps
    return found


def applied(entry: Entry, overrides: Overrides) -> Entry:
    """The status stays the grader's. Only the points change."""
    if not (own := overrides.get(entry["id"])):
        return entry
    steps, unverified = [], entry["unverified_points"]
    for step in entry["steps"]:
        if override := own.get(str(step["step"])):
            record = {"reason": str(override["reason"]), "graded_points": step["points"]}
            step = step | {"points": override["points"], "override": record}
            if step["status"] == "passed" and step["evidence"] == "unverified":
                unverified -= step["max_points"]
        steps.append(step)
    score = sum(step["points"] for step in steps)
    return entry | {"steps": steps, "score": score, "unverified_points": unverified}
