"""One student's mark: the graded result, with the points that an instructor has set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from batchlab.core.result import BROKEN_UPLOAD, Result, Status, StepResult


@dataclass(frozen=True)
class Override:
    reason: str
    graded_points: int


@dataclass(frozen=True)
class StepMark(StepResult):
    override: Override | None = None

    @property
    def is_unverified(self) -> bool:
        return super().is_unverified and not self.override

    @property
    def lacks_points(self) -> bool:
        return self.status is Status.ERROR and not self.override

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
    def upload_problem(self) -> str:
        return next((step.message for step in self.steps[:1] if step.mistake == BROKEN_UPLOAD), "")
