"""One submission, and all that decides its grade."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from batchlab.core.script_run import Limits, Replayer

Points = int | float
"""Whole points stay integers, also in what is stored."""


class RubricName(StrEnum):
    """Which of a lab's two rubrics applies."""

    LAB = "lab"
    STRICT = "strict"


class Sandbox(StrEnum):
    BUBBLEWRAP = "bubblewrap"
    REDIRECT = "redirect"
    OTHER_USER = "other-user"
    """Redirected paths, as a user with no rights. For root in a course platform's container."""


class Rubric(NamedTuple):
    name: RubricName
    points: Mapping[int, Points]
    tolerances: Mapping[str, float]
    limits: Limits
    award_unverified: bool = False
    """Whether a pass that nothing confirms is final without a person's look."""


class Workload(NamedTuple):
    data: bytes
    source: str
    """Where it came from, in words for the student."""


@dataclass(frozen=True)
class Task:
    id: str
    folder: Path
    workload: Workload
    hidden_seed: str
    rubric: Rubric
    sandbox: Sandbox
    replayer: Replayer
    show_expected: bool
    notes: tuple[str, ...]
    is_exam: bool = False
    public_seed: str | None = None
    """If `hidden_seed` follows from a secret, the one that the student's own check uses."""
    server_log: bytes = b""
    """What the course's own server noted of its lateness with this workload."""
