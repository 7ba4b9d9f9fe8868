"""What needs a person. The review page, the overview and the summaries all count this."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from batchlab.core.result import UNREADABLE_FILE, Status
from batchlab.core.rules import Evidence
from batchlab.marks.mark import SCORE, UNREADABLE_ANSWER, Mark, StepMark
from batchlab.marks.report import Report, SimilarGroup


class Doubt(StrEnum):
    """In the order of the queue. Each value is a heading."""

    OWNER = "Owner in doubt"
    VARIANT = "Started on another workload"
    TIME = "Time in doubt"
    COMMIT = "Commit in doubt"
    LATE = "Earlier waiver not applied"
    SCORE = "Earlier score not applied"
    ADJUST = "Earlier adjustment not applied"
    ERROR = "Not judged"
    STALE = "Earlier result"
    BROKEN = "Broken upload"
    OUTDATED = "Earlier decision not applied"
    UNCONFIRMED = "Earlier decision to confirm"
    WITHHELD = "Awaits your mark"
    UNREADABLE = "Unreadable answer"
    UNVERIFIED = "Unverified pass"
    NOTES = "Note to read"
    SIMILAR = "Similar scripts"
    OVERRIDDEN = "Set by you"


class Item(NamedTuple):
    doubt: Doubt | None
    """None for a step that is not in the queue, and that a person has opened all the same."""
    marks: tuple[Mark, ...]
    """One, except for similar scripts."""
    step: StepMark | None = None
    group: SimilarGroup | None = None

    @property
    def key(self) -> str:
        """What its decision is kept under in overrides.yaml."""
        return str(self.step.step) if self.step else self.doubt.name.lower() if self.doubt else ""

    @property
    def decision(self) -> str | None:
        """The reason that was given, if the item is settled."""
        if self.step:
            # With the whole score set, no step's points matter.
            if not (own := self.step.override) and self.marks[0].is_set:
                return self.marks[0].decision(SCORE)
            return own.reason if own and not self.step.unconfirmed else None
        reasons = [mark.decision(self.key) for mark in self.marks]
        return reasons[0] if all(reasons) else None


def items(report: Report) -> list[Item]:
    """Settled or not. Like stands beside like, so that one standard is applied to all."""
    found = [item for mark in report.submissions for item in items_of(mark)]
    marks = {mark.id: mark for mark in report.submissions}
    for group in report.cohort.similar if report.cohort else ():
        if members := tuple(marks[id] for id in group.ids if id in marks):
            found.append(Item(Doubt.SIMILAR, members, group=group))
    places: dict[Doubt | None, int] = {doubt: place for place, doubt in enumerate(Doubt)}
    return sorted(found, key=lambda item: (places[item.doubt], item.step.step if item.step else 0))


def waiting(report: Report) -> list[Item]:
    return [item for item in items(report) if item.decision is None]


def items_of(mark: Mark) -> Iterator[Item]:
    yield from (Item(Doubt[key.upper()], (mark,)) for key in mark.doubts or ())
    whole = {Doubt.STALE: mark.stale, Doubt.BROKEN: mark.upload_problem, Doubt.NOTES: mark.to_read}
    yield from (Item(doubt, (mark,)) for doubt, holds in whole.items() if holds)
    yield from (Item(doubt, (mark,), step) for step in mark.steps if (doubt := _doubt(step)))


def _doubt(step: StepMark) -> Doubt | None:
    if step.status is Status.ERROR:
        return Doubt.ERROR
    if step.outdated:
        return Doubt.OUTDATED
    if step.unconfirmed:
        return Doubt.UNCONFIRMED
    if step.withheld:
        return Doubt.WITHHELD
    if step.status is Status.PASSED and step.evidence is Evidence.UNVERIFIED:
        return Doubt.UNVERIFIED
    if step.mistake in (UNREADABLE_ANSWER, UNREADABLE_FILE) and not step.nothing_to_read:
        return Doubt.UNREADABLE
    return Doubt.OVERRIDDEN if step.override else None
