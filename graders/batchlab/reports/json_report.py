"""The JSON report, of which every other output is a view. See report.schema.json."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from batchlab.core.model import (
    BROKEN_UPLOAD,
    Evidence,
    Result,
    Sandbox,
    Standard,
    Status,
    StepResult,
)
from batchlab.core.storage import write_atomically
from batchlab_reference.errors import InputError
from batchlab_reference.formats import limits
from batchlab_reference.formats.text import decode, parse_json, read_bytes

FORMAT = 1

Report = dict[str, Any]
Entry = dict[str, Any]


def to_entry(result: Result) -> dict[str, Any]:
    entry = {
        "id": result.id,
        "lab": result.lab,
        "score": result.score,
        "max_score": result.max_score,
        "unverified_points": result.unverified_points,
        **vars(result),
        "steps": [vars(step) for step in result.steps],
    }
    plain: Entry = json.loads(json.dumps(entry))
    return plain


def from_entry(entry: Mapping[str, Any]) -> Result:
    steps = (
        StepResult(
            **step | {"status": Status(step["status"]), "evidence": Evidence(step["evidence"])}
        )
        for step in entry["steps"]
    )
    return Result(
        id=entry["id"],
        lab=entry["lab"],
        rubric=Standard(entry["rubric"]),
        workload=entry["workload"],
        sandbox=Sandbox(entry["sandbox"]),
        steps=tuple(steps),
        notes=tuple(entry["notes"]),
    )


def has_error(entry: Entry) -> bool:
    return bool(first_error(entry))


def first_error(entry: Entry) -> str:
    """Why a step has no mark, unless an instructor has since given it one."""
    errors = (s for s in entry["steps"] if s["status"] == Status.ERROR and "override" not in s)
    return next((step["message"] or "error" for step in errors), "")


def mark(entry: Entry) -> int | None:
    """The score, if it is one. Our own failure must not reach a gradebook as a low mark."""
    return None if has_error(entry) else int(entry["score"])


def upload_problem(entry: Entry) -> str:
    first = entry["steps"][0] if entry["steps"] else {}
    return str(first["message"]) if first.get("mistake") == BROKEN_UPLOAD else ""


def read(path: Path) -> Report:
    from batchlab.readers.documents import validate

    name, data = str(path), read_bytes(path, limits.MAX_BYTES)
    limits.check_json(decode(data, name), name)
    report: Report = parse_json(data, name)
    validate(report, "report", name, {})
    if not report["submissions"]:
        raise InputError(path, "the report holds no submission.")
    for entry in report["submissions"]:
        total = sum(step["points"] for step in entry["steps"])
        if not total == entry["score"] <= entry["max_score"] < 10**9:
            cause = "the score does not fit the steps' points. Set marks in overrides.yaml."
            raise InputError(path, f"{entry['id'][:80]}: {cause}")
    return report


def check_replaceable(path: Path) -> None:
    """Only an earlier report, or an empty file, may be overwritten."""
    with suppress(OSError, ValueError, RecursionError):
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return
        if path.is_file():
            match json.loads(path.read_bytes()):
                case {"format": int(), "submissions": list()}:
                    return
    raise InputError(path, "this is not a batchlab report, so it is not overwritten.")


def write(path: Path, results: Iterable[Result]) -> None:
    check_replaceable(path)
    report = {"format": FORMAT, "submissions": [to_entry(result) for result in results]}
    write_atomically(path, (json.dumps(report, indent=2) + "\n").encode())
