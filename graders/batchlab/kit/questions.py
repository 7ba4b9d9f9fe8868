"""A question, and what every kind of answer key can do."""

import re
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from batchlab.core.work import Submission

LONGEST_ANSWER = 400
REASON = r"\b(?:because|since|as(?! well)|which)\b|\u2014| [-\u2013]+ (?=[^\W\d])"
"""A pattern for what stands between an answer and its reason."""
ADDITION = re.compile(r"\b(?:also|too|as well|likewise|equally)\b", re.IGNORECASE)

_DOUBT = re.compile(
    r"\b(?:or(?! (?:so|more|less|fewer|above|below)\W*$)|either|maybe|perhaps|possibly"
    r"|alternatively|unsure|not sure)\b",
    re.IGNORECASE,
)


class Level(StrEnum):
    BASE = "base"
    SENIOR = "senior"
    STAFF = "staff"


class Topic(StrEnum):
    READING = "Reading results"
    EVIDENCE = "Evidence"
    SCHEDULING = "Scheduling"
    CAPACITY = "Capacity"
    HARDWARE = "Hardware"
    CORRECTNESS = "Correctness"


class Unreadable(ValueError):
    """What was typed is no answer of this kind. Completes a sentence that starts with the key."""


class Miss(NamedTuple):
    """Why an answer is wrong, without giving the right one away."""

    why: str
    mistake: str | None = None


class Key(Protocol):
    @property
    def form(self) -> str:
        """How to write the answer."""

    @property
    def answer(self) -> str:
        """The right answer, as one would type it."""

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        """None for a right answer. Raises `Unreadable`."""

    def wrong_answers(self) -> Iterator[str]:
        """Those that people commonly give, as one would type them."""


class Question(NamedTuple):
    name: str
    """Its key in answers.yaml."""
    topic: str
    level: Level
    text: str
    key: Key
    explanation: str
    """Shown after the answer, and only in an interview."""
    aside: str = ""
    """What an interviewer reads out, where a candidate at a desk would look in a file."""
    caveat: str = ""
    """What even a candidate who is right should be told."""


class Claim(NamedTuple):
    """A question that the candidate's own data answers."""

    name: str
    text: str
    form: str
    key: Callable[[Submission[Any]], Key]


def refuse_doubt(typed: str) -> None:
    """A reason may follow an answer, but no second answer may hide in it."""
    if _DOUBT.search(typed):
        raise Unreadable(f"is {quoted(typed)}, which is not one answer. Put any doubt after a #.")


def quoted(typed: str) -> str:
    return repr(typed if len(typed) <= 60 else f"{typed[:57]}...")
