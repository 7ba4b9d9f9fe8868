"""One lab's part of an interview, and how a typed answer is marked."""

from typing import Any, NamedTuple

from batchlab.steps.paper import Paper
from batchlab.steps.questions import Miss, Question


class Part(NamedTuple):
    paper: Paper[Any]
    tolerance: float

    @property
    def questions(self) -> list[Question]:
        return list(self.paper.questions.values())

    def miss(self, question: Question, typed: str | None) -> Miss | None:
        """None for a right answer. Raises `Unreadable`."""
        return Miss("") if typed is None else question.key.judge(typed, self.tolerance)
