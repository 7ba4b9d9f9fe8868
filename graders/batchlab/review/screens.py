"""The pages of a review."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jinja2

from batchlab.cohort.kept_work import MAX_OF_A_GROUP
from batchlab.marks.mark import Mark
from batchlab.marks.queue import Item
from batchlab.reports.pages import environment
from batchlab.review import choices, evidence
from batchlab.review.folder import MarksFolder, handle, version

_NEARBY = 20


def address(mark: Mark, key: object) -> str:
    return f"/marks/{handle(mark)}/{key}"


def link(item: Item) -> str:
    return address(item.marks[0], item.key)


def next_waiting(folder: MarksFolder, place: int) -> str:
    """The first from this place on, and round again for those that were skipped."""
    items = folder.items[place:] + folder.items[:place]
    return next((link(item) for item in items if item.decision is None), "/all")


def place_of(folder: MarksFolder, item: Item) -> int | None:
    return next((n for n, other in enumerate(folder.items) if other is item), None)


def doubt(folder: MarksFolder, item: Item, asked: Mapping[str, str], refusal: str = "") -> str:
    """`asked` is the address's query, or a form that was refused."""
    mark, step, items = item.marks[0], item.step, folder.items
    graded = folder.snapshot.graded[mark.id]
    rules = folder.snapshot.rules.get(item.key, [])
    message = dict(graded.with_key).get(step.step, step.detail or step.message) if step else ""
    members = item.marks[:MAX_OF_A_GROUP]
    if item.group:
        beside = next((m for m in members if handle(m) == asked.get("with")), members[-1])
        pair = (beside, None) if item.group.reference and "pair" not in asked else (mark, beside)
        work = evidence.for_pair(folder.out, *pair)
    else:
        about = " ".join([message, *rules])
        work = evidence.for_student(folder.out, mark, about, graded.replayed, asked.get("file", ""))
    place = place_of(folder, item)
    at = place or 0
    first = max(0, at - _NEARBY)
    return _render(
        "doubt.html",
        folder,
        item=item,
        mark=mark,
        members=members,
        step=step,
        rules=rules,
        message=message,
        work=work,
        most=choices.most_points(item),
        acceptance=choices.acceptance(item),
        reasons=Counter(o.decision for o in items if o.key == item.key and o.decision).most_common(
            9
        ),
        nearby=items[first : first + 2 * _NEARBY],
        previous=link(items[at - 1]) if place else "/all",
        following="/" if place is None else link(items[at + 1]) if items[at + 1 :] else "/all",
        typed=asked if refusal else {},
        refusal=refusal,
    )


def everything(folder: MarksFolder) -> str:
    return _render("all.html", folder)


def problem(message: str) -> str:
    return _templates().get_template("problem.html").render(message=message)


def _render(name: str, folder: MarksFolder, **values: object) -> str:
    waiting = sum(item.decision is None for item in folder.items)
    return _templates().get_template(name).render(folder=folder, waiting=waiting, **values)


@cache
def _templates() -> jinja2.Environment:
    found = environment(Path(__file__).parent / "templates")
    found.globals.update(address=address, link=link, handle=handle, version=version)
    found.globals.update(advice=choices.ADVICE, max_reason=choices.MAX_REASON)
    return found
