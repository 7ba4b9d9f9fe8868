"""From an interview lab's design to a `Lab`, which every command takes like any other."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from batchlab.core.draw import Draw
from batchlab.core.model import AuditCase, Chart, Evidence, Failed, Finding, Lab, Rule, Step
from batchlab.readers import answers
from batchlab.readers.documents import read_document
from batchlab.steps import build
from batchlab.steps.attempt import Attempt
from batchlab.steps.audit import audit_cases
from batchlab.steps.design import Asks, Builds, Claim, Design, Files, Measures
from batchlab.steps.paper import SCENARIOS, Paper, dump_case, dump_scenarios, load_case
from batchlab.steps.questions import Key
from batchlab.steps.work import Work
from batchlab_reference.errors import InputError

CASE = "case.yaml"


@dataclass(frozen=True, kw_only=True)
class InterviewLab(Lab[Attempt[Any]]):
    paper: Callable[[bytes], Paper[Any]]


def interview_lab(design: Design[Any]) -> InterviewLab:
    paper = lru_cache(maxsize=8)(partial(Paper, design))

    @lru_cache(maxsize=4)
    def reference(workload: bytes) -> tuple[Files, dict[str, Key]]:
        """The reference's data, and the key to every question and to every claim about it."""
        own = paper(workload)
        work = Work(own.case, design.measure(own.case), {})
        claims = [c for step in design.steps if isinstance(step, Measures) for c in step.claims]
        keys = {name: question.key for name, question in own.questions.items()}
        return dict(work.files), keys | {claim.name: claim.key(work) for claim in claims}

    def right_answers(workload: bytes) -> dict[str, str]:
        return {name: key.answer for name, key in reference(workload)[1].items()}

    def solve(workload: bytes, _: Mapping[str, bytes]) -> Files:
        sheet = paper(workload).answer_sheet(right_answers(workload))
        scenarios = dump_scenarios(paper(workload).every_scenario)
        return reference(workload)[0] | {answers.NAME: sheet, SCENARIOS: scenarios}

    def cases(workload: bytes) -> list[AuditCase]:
        return list(audit_cases(design, reference(workload)[1]))

    return InterviewLab(
        name=design.name,
        title=design.title,
        files=(design.script.name, answers.NAME),
        folder=design.folder,
        work_dir=build.WORK_DIR,
        input_path=f"/opt/fixtures/{design.name}/{CASE}",
        steps=tuple(
            Step(number, step.title, _rules(step, design))
            for number, step in enumerate(design.steps, start=1)
        ),
        attempt=lambda task, earlier: Attempt(paper(task.workload.data), task, earlier),
        charts=partial(_charts, design),
        read_workload=partial(_read_case, design),
        draw_variant=partial(_draw_variant, design),
        workload_warnings=lambda _: (),
        inputs=lambda workload: paper(workload).inputs(),
        expected=lambda workload: {answers.NAME: right_answers(workload)},
        solution=design.script.parent,
        solve=solve,
        cases=cases,
        notes=Attempt.notes,
        paper=paper,
    )


def _rules(step: Asks | Builds | Measures, design: Design[Any]) -> tuple[Rule[Any], ...]:
    if isinstance(step, Builds):
        return build.rules(step, design.script.name)
    if isinstance(step, Asks):
        return tuple(
            Rule(f"{name} is right", partial(Attempt.check_question, name=name))
            for name in step.names
        )

    def check(claim: Claim, attempt: Attempt[Any]) -> Finding | None:
        attempt.check_claim(claim)
        # A step that checks the data too has the data's evidence, which right claims cannot raise.
        return None if step.rules else Finding(Evidence.RECOMPUTED)

    claims = (Rule(f"{c.name} follows from your data", partial(check, c)) for c in step.claims)
    return (*step.rules, *claims)


def _read_case(design: Design[Any], path: Path) -> bytes:
    schema = design.folder / "case.schema.json"
    workload = dump_case(read_document(path, schema if schema.exists() else "case"))
    try:
        design.case(load_case(workload))
    except KeyError as error:
        raise InputError(path, f"{error} is missing.") from None
    except (TypeError, ValueError) as error:
        raise InputError(path, str(error)) from None
    return workload


def _draw_variant(design: Design[Any], seed: str) -> bytes:
    draw = Draw(seed)
    own = {"format": 1, "origin": "generated", "seed": draw.whole(1, 999_999)}
    return dump_case({**own, **design.draw(draw)})


def _charts(design: Design[Any], attempt: Attempt[Any]) -> list[Chart]:
    with suppress(Failed, InputError):
        return list(design.charts(attempt))
    return []
