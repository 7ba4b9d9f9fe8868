"""One student's mark: the graded result, with what an instructor has decided about it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from batchlab.core.result import BROKEN_UPLOAD, Result, Status, StepResult

AWAITS_REVIEW = "awaits review"
UNREADABLE_ANSWER = "unreadable-answer"


@dataclass(frozen=True)
class Override:
    reason: str
    graded_points: int


@dataclass(frozen=True)
class Outdated:
    """An override that is not applied, because what it was made for has changed."""

    points: int
    reason: str
    cause: str


@dataclass(frozen=True)
class StepMark(StepResult):
    override: Override | None = None
    outdated: Outdated | None = None
    unconfirmed: bool = False
    """Whether the override takes points away, and may have been made for an earlier upload."""

    @property
    def is_unverified(self) -> bool:
        return super().is_unverified and not self.override

    @property
    def lacks_points(self) -> bool:
        return self.status is Status.ERROR and not self.override

    @property
    def awaits_review(self) -> bool:
        """Whether its points are provisional until a person has decided."""
        undecided = self.withheld or self.outdated or self.mistake == UNREADABLE_ANSWER
        return bool(undecided) and not self.override

    @property
    def state(self) -> str:
        """The status for a reader, to whom a pass without its points must not look final."""
        return AWAITS_REVIEW if self.withheld and not self.override else self.status

    def overridden(self, points: int, reason: str) -> Self:
        """The status stays the grader's. Only the points change."""
        return replace(self, points=points, override=Override(reason, self.points))


@dataclass(frozen=True)
class Mark(Result):
    steps: tuple[StepMark, ...]
    name: str | None = None
    """The student's name, which only a cohort's marks have."""
    stale: bool = False
    """Whether this is an earlier result, kept because grading it again failed."""
    upload: str | None = None
    """The digest of the upload that was graded."""
    to_read: tuple[str, ...] = ()
    """Those of the notes that are meant for the instructor, such as a candidate's own."""
    settled: dict[str, str] | None = None
    """The instructor's reason for dismissing each doubt that is not about one step."""

    @classmethod
    def of(cls, result: Result, name: str | None = None) -> Self:
        steps = tuple(StepMark(**vars(step)) for step in result.steps)
        return replace(cls(**vars(result)), steps=steps, name=name)

    def overridden(self, overrides: Mapping[int, tuple[int, str]]) -> Self:
        steps = (s.overridden(*overrides[s.step]) if s.step in overrides else s for s in self.steps)
        return replace(self, steps=tuple(steps))

    @property
    def error(self) -> str:
        """Why a step has no points, unless an instructor has since given it some."""
        return next((step.message or "error" for step in self.steps if step.lacks_points), "")

    @property
    def grade(self) -> int | None:
        """The score, if it is one. Our own failure must not reach a gradebook as a low mark."""
        return None if self.error else self.score

    @property
    def awaiting_points(self) -> int:
        return sum(step.max_points for step in self.steps if step.awaits_review)

    @property
    def upload_problem(self) -> str:
        return next((step.message for step in self.steps[:1] if step.mistake == BROKEN_UPLOAD), "")
