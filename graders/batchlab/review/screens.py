"""The pages of a review, and what a person's answer on one means."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from batchlab.cohort.kept_work import MAX_OF_A_GROUP
from batchlab.core.result import Points, Status, tidy
from batchlab.core.text import printable
from batchlab.marks.mark import Mark
from batchlab.marks.queue import Doubt, Item
from batchlab.reports.pages import environment
from batchlab.review import evidence
from batchlab.review.folder import MarksFolder, handle, version

MAX_REASON = 1000

ADVICE = {
    Doubt.OWNER: (
        "Mend the cause, and grade again. If you accept, the mark stays under this id, and is no "
        "other student's. Of a student's two uploads, you must still remove one."
    ),
    Doubt.VARIANT: (
        "The mark may be too low, and accepting makes it final. Mend the cause and grade again, "
        "or set the score."
    ),
    Doubt.TIME: "Give the time, and grade again. If you accept, it is on time until you give one.",
    Doubt.COMMIT: "Mend the cause, and grade again. If you accept, the work that was graded stays.",
    Doubt.LATE: "If you accept, this upload has no penalty either.",
    Doubt.SCORE: "Set the score again, or accept the grader's for the work as it is now.",
    Doubt.ADJUST: "Accept the mark without it, or type other points in overrides.yaml.",
    Doubt.ERROR: "batchlab failed here, so the student has no grade. Grade again, or set points.",
    Doubt.STALE: "Grading failed this time, so an earlier result stands. Try grading again.",
    Doubt.BROKEN: "The upload could not be opened, so every step has 0 points.",
    Doubt.OUTDATED: "Your earlier points are not applied. Decide again for the work as it is now.",
    Doubt.UNCONFIRMED: "Your points are applied, but nothing tells which upload they were for.",
    Doubt.WITHHELD: "The step has no points until you decide.",
    Doubt.UNREADABLE: "The grader could not read this. If it is right, give it the points.",
    Doubt.UNVERIFIED: "The result meets the rules, and nothing confirms it.",
    Doubt.NOTES: "To change points because of this note, open one of the student's steps.",
    Doubt.SIMILAR: "This is no proof. To change points, open one of a student's steps.",
}
_NEARBY = 20


class Refused(Exception):
    """A form that cannot be taken. The message says what to change."""


class Choice(NamedTuple):
    points: Points | None
    reason: str


def most_points(item: Item) -> Points | None:
    """None if the item takes no points."""
    if item.step:
        return item.step.max_points
    return item.marks[0].max_score if item.doubt in (Doubt.VARIANT, Doubt.SCORE) else None


def acceptance(item: Item) -> Choice | None:
    """What one key press decides. A step that was not judged has nothing to accept."""
    if not (step := item.step):
        return Choice(None, item.decision or "Seen.")
    if step.override:
        return Choice(step.points, step.override.reason)
    if step.status is Status.ERROR:
        return None
    if step.status is Status.PASSED:
        return Choice(step.max_points, "Accepted after review.")
    return Choice(0, "The result stands after review.")


def chosen(item: Item, form: Mapping[str, str]) -> Choice:
    points = form.get("points", "").strip()
    reason = " ".join(printable(form.get("reason", "")).split())
    if len(reason) > MAX_REASON:
        raise Refused(f"A reason may have at most {MAX_REASON:,} characters.")
    if form.get("action") == "accept" or (most := most_points(item)) is None:
        if not (usual := acceptance(item)):
            raise Refused("This step was not judged, so set its points.")
        if points not in ("", str(usual.points)):
            raise Refused("You have typed other points. Choose Set points, or clear them.")
        return Choice(usual.points, reason or usual.reason)
    if not (re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,2})?", points) and float(points) <= most):
        raise Refused(f"Give the points as a number from 0 to {most}, and a half as 0.5.")
    if not reason:
        raise Refused("Give a reason, which the student will read.")
    return Choice(tidy(float(points)), reason)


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
        most=most_points(item),
        acceptance=acceptance(item),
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
    found.globals.update(advice=ADVICE, max_reason=MAX_REASON)
    return found
