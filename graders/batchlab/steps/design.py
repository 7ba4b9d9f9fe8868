"""What the author of an interview lab writes down. `lab.py` makes a `Lab` of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple

from batchlab.core.draw import Draw
from batchlab.core.model import Chart, Rule
from batchlab.steps.questions import Key, Question
from batchlab.steps.work import C, Work

Scenario = dict[str, Any]
Files = dict[str, bytes]


class Asks(NamedTuple):
    """A step of questions about the case, by their names."""

    title: str
    names: tuple[str, ...]


class Variation(NamedTuple):
    """The reference script with `old` replaced by `new`.

    The grader runs it to recognise its results, and `batchlab audit` hands it in.
    """

    title: str
    old: str
    new: str
    mistake: str | None = None
    """None marks an honest reading of the handout, which only `strict` refuses."""
    hint: str = ""


class Builds(NamedTuple):
    """A step that replays the candidate's script on scenarios, some of which they never saw."""

    title: str
    label: str
    """Starts the name of each of its scenarios."""
    scenario: Callable[[Draw], Scenario]
    variations: tuple[Variation, ...] = ()
    objection: Callable[[Scenario, Mapping[str, Any]], str | None] | None = None
    """What a result breaks that must always hold. It has the reference's keys and shapes."""


class Claim(NamedTuple):
    """A question that the candidate's own data answers."""

    name: str
    text: str
    form: str
    key: Callable[[Work[Any]], Key]


class Fault(NamedTuple):
    """For `batchlab audit`: spoilt data, which must cost a step and be named."""

    title: str
    mistake: str
    change: Callable[[Files], None]
    also_loses: tuple[int, ...] = ()
    """Later steps, by their distance from this one."""


class Measures(NamedTuple):
    """A step that checks the candidate's data, or their claims about it, or both."""

    title: str
    rules: tuple[Rule[Work[Any]], ...] = ()
    claims: tuple[Claim, ...] = ()
    faults: tuple[Fault, ...] = ()


def _nothing(_: object) -> dict[str, bytes]:
    return {}


@dataclass(frozen=True, kw_only=True)
class Design(Generic[C]):
    name: str
    title: str
    folder: Path
    """Holds handout.md, rubric.yaml, case.yaml, starter/ and, if you like, case.schema.json."""
    case: Callable[[Mapping[str, Any]], C]
    """From the values in case.yaml. Raises ValueError, with the cause, if they make no sense."""
    draw: Callable[[Draw], Mapping[str, Any]]
    """A variant's values."""
    evidence: Callable[[C], str]
    """The case in Markdown, for case.md and for an interview."""
    questions: Callable[[C], Sequence[Question]]
    steps: tuple[Asks | Builds | Measures, ...]
    script: Path
    """The reference's script, alone in its folder. Its `solve` takes a scenario."""
    attachments: Callable[[C], Files] = _nothing
    """Files that a candidate gets beside case.md."""
    commands: Callable[[C], Sequence[str]] = lambda _: ()
    """Those that make the data to hand in."""
    measure: Callable[[C], Files] = _nothing
    """The data that the reference hands in."""
    charts: Callable[[Work[C]], Sequence[Chart]] = lambda _: ()
