"""What a lab is, and what grading one gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Generic, TypeVar

A = TypeVar("A")
"""A lab's own view of one submission, which its rules share."""

BROKEN_UPLOAD = "broken-upload"
"""The mistake on every step of an upload that could not be opened."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    BLOCKED = "blocked"
    ERROR = "error"


class Evidence(StrEnum):
    REPLAYED = "replayed"
    RECOMPUTED = "recomputed"
    UNVERIFIED = "unverified"


class Standard(StrEnum):
    """Which of a lab's two rubrics applies."""

    LAB = "lab"
    STRICT = "strict"


class Sandbox(StrEnum):
    BUBBLEWRAP = "bubblewrap"
    REDIRECT = "redirect"
    OTHER_USER = "other-user"
    """Redirected paths, as a user with no rights. For root in a course platform's container."""


@dataclass(frozen=True)
class Finding:
    """What a rule that holds has learnt. A step's evidence is that of its last finding."""

    evidence: Evidence
    note: str = ""


class Failed(Exception):
    """The student broke a rule. `expected` is kept out of the message unless it is asked for."""

    def __init__(
        self,
        message: str,
        mistake: str | None = None,
        expected: str = "",
        evidence: Evidence = Evidence.RECOMPUTED,
    ) -> None:
        super().__init__(message)
        self.mistake = mistake
        self.expected = expected
        self.evidence = evidence


class Blocked(Exception):
    """A rule cannot be judged until something else is mended."""


class GraderError(Exception):
    """Our fault, or the machine's: never a pass, and never the student's zero."""


@dataclass(frozen=True)
class Rule(Generic[A]):
    label: str
    check: Callable[[A], Finding | None]


@dataclass(frozen=True)
class Step(Generic[A]):
    number: int
    title: str
    rules: tuple[Rule[A], ...]


@dataclass(frozen=True)
class Limits:
    """What one script may use."""

    seconds: float
    memory_mb: int
    output_mb: int
    disk_mb: int
    processes: int


@dataclass(frozen=True)
class Rubric:
    standard: Standard
    points: Mapping[int, int]
    tolerances: Mapping[str, float]
    withhold_unverified: bool
    limits: Limits


@dataclass(frozen=True)
class Workload:
    data: bytes
    source: str
    """Where it came from, in words for the student."""


@dataclass(frozen=True)
class Task:
    """One submission, and all that decides its grade."""

    id: str
    folder: Path
    workload: Workload
    hidden_seed: str
    rubric: Rubric
    sandbox: Sandbox
    private: tuple[Path, ...] = ()
    """Folders that student code must not see."""
    show_expected: bool = False
    notes: tuple[str, ...] = ()
    replays: Path | None = None
    """A folder in which replays are kept, and found again."""


@dataclass(frozen=True)
class Chart:
    """A student's own numbers, for their feedback page."""

    title: str
    x_label: str
    y_label: str
    points: tuple[tuple[str, float], ...]
    joined: bool = False
    """A line through the points, in place of bars."""


WORKLOAD = "<the visible workload>"
"""In an edit's new text, this stands for the workload as a literal."""


@dataclass(frozen=True)
class Edit:
    """Replace `old` with `new` in a script of the reference solution."""

    file: str
    old: str
    new: str


@dataclass(frozen=True)
class AuditCase:
    """The reference solution with a change, and how `batchlab audit` expects it to be graded."""

    title: str
    edits: tuple[Edit, ...] = ()
    mistake: str | None = None
    """The name that the feedback must give. None marks an honest reading."""
    loses: tuple[int, ...] | None = ()
    """Exactly the steps that do not pass under the `lab` rubric. None where chance decides."""
    other_variant: bool = False
    change: Callable[[dict[str, bytes]], None] | None = None
    """Alters the solved files."""


@dataclass(frozen=True)
class Lab(Generic[A]):
    name: str
    title: str
    files: tuple[str, ...]
    """What the top of a finished submission holds."""
    folder: Path
    """Holds the handout, the rubric, the default workload and starter/."""
    work_dir: str
    input_path: str
    steps: tuple[Step[A], ...]
    attempt: Callable[[Task, Mapping[int, Status]], A]
    """Opens a submission. The mapping gains each step's status as it is judged."""
    charts: Callable[[A], Sequence[Chart]]
    read_workload: Callable[[Path], bytes]
    draw_variant: Callable[[str], bytes]
    workload_warnings: Callable[[bytes], Sequence[str]]
    inputs: Callable[[bytes], Mapping[str, bytes]]
    """The files that a student gets of a workload."""
    expected: Callable[[bytes], Mapping[str, Any]]
    solution: Path
    """The folder of the reference's scripts."""
    solve: Callable[[bytes, Mapping[str, bytes]], Mapping[str, bytes]]
    """From a workload and those scripts, the rest of a submission."""
    cases: Callable[[bytes], Sequence[AuditCase]]
    notes: Callable[[A], Sequence[str]] = lambda _: ()
    """What the instructor should see of a submission, beside its marks."""

    @property
    def input_name(self) -> str:
        return self.input_path.rpartition("/")[2]


@dataclass(frozen=True)
class StepResult:
    step: int
    title: str
    status: Status
    points: int
    max_points: int
    evidence: Evidence
    message: str
    rule: str | None = None
    """The rule that stopped the step. Those before it held; those after it were not tried."""
    mistake: str | None = None


@dataclass(frozen=True)
class Result:
    id: str
    lab: str
    rubric: Standard
    workload: str
    sandbox: Sandbox
    steps: tuple[StepResult, ...]
    notes: tuple[str, ...] = ()

    @property
    def score(self) -> int:
        return sum(step.points for step in self.steps)

    @property
    def max_score(self) -> int:
        return sum(step.max_points for step in self.steps)

    @property
    def unverified_points(self) -> int:
        """What rests on passes that nothing confirms, whether or not the rubric awards it."""
        return sum(
            step.max_points
            for step in self.steps
            if step.status is Status.PASSED and step.evidence is Evidence.UNVERIFIED
        )
