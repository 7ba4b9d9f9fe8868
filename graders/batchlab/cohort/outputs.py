"""Writing a cohort's report and the views of it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from batchlab.cohort.plan import Graded
from batchlab.cohort.store import Store
from batchlab.core.model import Lab
from batchlab.reports import gradebooks, json_report, junit, pages
from batchlab.reports.json_report import Report

REPORT = "report.json"
OVERVIEW = "overview.html"
GRADEBOOK = "gradebook.csv"
CHANGES = "changes.csv"


class Change(NamedTuple):
    id: str
    before: int | None
    after: int | None
    steps: str


def write_all(
    store: Store, lab: Lab[Any], report: Report, graded: Mapping[str, Graded]
) -> list[Change]:
    """The report goes last: until then, a run that is killed still sees what has moved."""
    earlier = _earlier_marks(store)
    changes = list(_changes(earlier, report)) if earlier else []
    for entry in report["submissions"]:
        page = pages.feedback(lab.title, entry, graded[entry["id"]]["charts"])
        store.write(pages.feedback_path(entry["id"]), page)
    for gone in earlier.keys() - graded.keys():
        (store.out / pages.feedback_path(gone)).unlink(missing_ok=True)
    store.write(OVERVIEW, pages.overview(lab.title, report), precious=True)
    store.write("junit.xml", junit.render(report), precious=True)
    store.write(GRADEBOOK, gradebooks.plain(report), precious=True)
    if changes:
        store.write(CHANGES, gradebooks.table([Change._fields, *changes]), precious=True)
    # One line a submission: json indents in pure Python, which is slow for a large cohort.
    head = json.dumps(
        {key: value for key, value in report.items() if key != "submissions"}, indent=2
    )
    entries = ",\n".join(f"    {json.dumps(entry)}" for entry in report["submissions"])
    text = f'{head[:-2]},\n  "submissions": [\n{entries}\n  ]\n}}\n'
    store.write(REPORT, text.encode(), precious=True)
    return changes


class _Marks(NamedTuple):
    score: int | None
    points: dict[int, int]


def _marks(report: Report) -> dict[str, _Marks]:
    return {
        entry["id"]: _Marks(
            json_report.mark(entry), {s["step"]: s["points"] for s in entry["steps"]}
        )
        for entry in report["submissions"]
    }


def _earlier_marks(store: Store) -> dict[str, _Marks]:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        return _marks(json.loads((store.out / REPORT).read_bytes()))
    return {}


def _changes(earlier: dict[str, _Marks], report: Report) -> Iterator[Change]:
    now = _marks(report)
    for id in sorted(earlier.keys() | now.keys()):
        old, new = earlier.get(id), now.get(id)
        if old and new and old != new:
            moved = [(n, old.points.get(n), points) for n, points in new.points.items()]
            steps = "; ".join(f"step {n}: {was} to {is_}" for n, was, is_ in moved if was != is_)
            yield Change(id, old.score, new.score, steps)
        elif new and not old:
            yield Change(id, None, new.score, "new upload")
        elif old and not new:
            yield Change(id, old.score, None, "no longer among the uploads")
