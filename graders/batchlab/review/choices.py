"""What a person is told about a doubt, and what their answer means."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from batchlab.core.result import Points, Status, tidy
from batchlab.core.text import printable
from batchlab.marks.queue import Doubt, Item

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
