"""Answers that are several whole numbers, each after its name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from batchlab.kit.questions import Miss, Unreadable

_MOST = 10**6
_NUMBER = r"(\d{1,3}(?:[,_]\d{3}){1,2}|\d{1,9})(?![\w/-]|[.,]\d| or\b| to\b)"


@dataclass(frozen=True)
class Labelled:
    """It only reads. A subclass judges the numbers together, and gives the `answer`."""

    labels: Mapping[str, Sequence[str]]
    """Each name, and the words that a label for it may end in."""

    @property
    def form(self) -> str:
        return ", ".join(f"{name}=N" for name in self.labels)

    @property
    def answer(self) -> str:
        return ""

    def read(self, typed: str) -> list[int]:
        """In the order of `labels`."""
        numbers: list[int] = []
        for name, endings in self.labels.items():
            label = "|".join(map(re.escape, endings))
            found = re.findall(
                rf"(?:{label})[\s\"'`:=]{{1,6}}{_NUMBER}", typed[:400], re.IGNORECASE
            )
            values = {int(re.sub(r"\D", "", digits)) for digits in found}
            if len(values) != 1 or not 1 <= min(values) <= _MOST:
                cause = f"needs one whole number for {name}, from 1 to {_MOST:,}"
                raise Unreadable(f"{cause}. Give {self.form}.")
            numbers += values
        return numbers

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        self.read(typed)
        return None

    def wrong_answers(self) -> Iterator[str]:
        return iter(())
