"""An interview lab as one `Design`. Labs were first written so, and must keep working."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple

from batchlab.core.draw import Draw
from batchlab.core.lab import AuditCase, Chart
from batchlab.core.rules import Rule
from batchlab.core.work import Files, Submission, W
from batchlab.steps.interview_lab import InterviewLab
from batchlab.steps.questions import Claim, Question
from batchlab.steps.scenarios import Scenario, Scenarios, Variation


class Asks(NamedTuple):
    title: str
    names: tuple[str, ...]


class Builds(NamedTuple):
    title: str
    label: str
    scenario: Callable[[Draw], Scenario]
    variations: tuple[Variation, ...] = ()
    objection: Callable[[Scenario, Mapping[str, Any]], str | None] | None = None


class Measures(NamedTuple):
    title: str
    rules: tuple[Rule[Any], ...] = ()
    claims: tuple[Claim, ...] = ()
    faults: tuple[AuditCase, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Design(Generic[W]):
    """The fields are the attributes and methods of `InterviewLab`. `case` is `parse_case`."""

    name: str
    title: str
    folder: Path
    case: Callable[[Mapping[str, Any]], W]
    draw: Callable[[Draw], Mapping[str, Any]]
    evidence: Callable[[W], str]
    questions: Callable[[W], Sequence[Question]]
    steps: tuple[Asks | Builds | Measures, ...]
    script: Path
    attachments: Callable[[W], Files] = lambda _: {}
    commands: Callable[[W], Sequence[str]] = lambda _: ()
    measure: Callable[[W], Files] = lambda _: {}
    charts: Callable[[Submission[W]], Sequence[Chart]] = lambda _: ()


class _DesignedLab(InterviewLab[Any]):
    def __init__(self, design: Design[Any]) -> None:
        vars(self).update(vars(design), parse_case=design.case, steps=())
        super().__init__()


def interview_lab(design: Design[Any]) -> InterviewLab[Any]:
    lab = _DesignedLab(design)
    for number, step in enumerate(design.steps, start=1):
        if isinstance(step, Asks):
            rules = lab.asks(*step.names)
        elif isinstance(step, Builds):
            rules = lab.replays(Scenarios(*step[1:]))
        else:
            rules = [*step.rules, *lab.claims(*step.claims)]
            lab.data_faults = (*lab.data_faults, *step.faults)
        lab.add_step(number, step.title, rules)
    return lab
