"""One lab's part of an interview, and how a typed answer is marked."""

from typing import NamedTuple

from batchlab.kit.questions import Miss, Question
from batchlab.kit.variant import Variant


class Part(NamedTuple):
    variant: Variant
    tolerance: float

    @property
    def questions(self) -> list[Question]:
        return list(self.variant.questions.values())

    def miss(self, question: Question, typed: str | None) -> Miss | None:
        """None for a right answer. Raises `Unreadable`."""
        return Miss("") if typed is None else question.key.judge(typed, self.tolerance)
