"""What a person is asked to look at: whatever keeps a mark from being final, and then the notes."""

from collections.abc import Iterator
from typing import NamedTuple

from batchlab.marks import final
from batchlab.marks.final import Doubt as Doubt
from batchlab.marks.mark import Mark, StepMark
from batchlab.marks.report import Report, SimilarGroup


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
    def causes(self) -> list[final.Cause]:
        """Settled or not. There is none if the item is only worth reading."""
        step, found = self.step and self.step.step, final.unshown(self.marks[0])
        return [one for one in found if one.step == step and (step or one.doubt is self.doubt)]

    @property
    def decision(self) -> str | None:
        """The reason that was given, if the item is settled."""
        if self.step:
            return final.decision(self.marks[0], self.step)
        if self.doubt is Doubt.SIMILAR and not self.group:
            return self.note
        reasons = [one.decision for one in self.causes]
        reasons = reasons or [mark.decision(self.key) for mark in self.marks]
        return reasons[0] if all(reasons) else None

    @property
    def note(self) -> str:
        """What the instructor has written on this matter, also for earlier uploads."""
        written = ((mark.earlier_reasons or {}) | (mark.settled or {}) for mark in self.marks)
        return " ".join(dict.fromkeys(own[self.key] for own in written if self.key in own))


def items(report: Report) -> list[Item]:
    """Settled or not. Like stands beside like, so that one standard is applied to all."""
    found = [item for mark in report.submissions for item in items_of(mark)]
    alone = {mark.id: mark for mark in report.submissions}
    for group in report.cohort.similar if report.cohort else ():
        if members := tuple(alone.pop(id) for id in group.ids if id in alone):
            found.append(Item(Doubt.SIMILAR, members, group=group))
    # A note stays in view after a new upload has ended the likeness.
    found += [item for mark in alone.values() if (item := Item(Doubt.SIMILAR, (mark,))).note]
    places: dict[Doubt | None, int] = {doubt: place for place, doubt in enumerate(Doubt)}
    return sorted(found, key=lambda item: (places[item.doubt], item.step.step if item.step else 0))


def waiting(report: Report) -> list[Item]:
    return [item for item in items(report) if item.decision is None]


def items_of(mark: Mark) -> Iterator[Item]:
    found = dict.fromkeys((cause.doubt, cause.step) for cause in final.unshown(mark))
    yield from (Item(doubt, (mark,)) for doubt, step in found if not step)
    if mark.to_read:
        yield Item(Doubt.NOTES, (mark,))
    doubts = {step: doubt for doubt, step in found}
    for step in mark.steps:
        if step.step in doubts or step.override:
            yield Item(doubts.get(step.step, Doubt.OVERRIDDEN), (mark,), step)
