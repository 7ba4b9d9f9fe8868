"""One student's paper: their case, their questions in their order, and the files that show them."""

import hashlib
import json
import textwrap
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Generic

from batchlab.core.draw import Draw
from batchlab.readers import answers
from batchlab.steps.choices import Choice, dealt
from batchlab.steps.design import Asks, Builds, Design, Files, Measures, Scenario
from batchlab.steps.questions import Key, Question
from batchlab.steps.work import C

CASE_PAGE = "case.md"
SCENARIOS = "scenarios.json"
VISIBLE_SCENARIOS = 4

_ORIGINS = {
    "published": "The figures are those of a real case, as it was published.",
    "generated": "The figures were generated for this variant. They are not measurements.",
    "instructor": "The figures are your instructor's.",
}


def dump_case(values: Mapping[str, Any]) -> bytes:
    """The plain form of a case. It is JSON, and so YAML too."""
    return json.dumps(values, sort_keys=True, ensure_ascii=False).encode() + b"\n"


def load_case(workload: bytes) -> dict[str, Any]:
    """With tuples for lists, so that a case can be hashed."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    values: dict[str, Any] = json.loads(
        workload, object_pairs_hook=lambda pairs: {key: frozen(value) for key, value in pairs}
    )
    return values


class Paper(Generic[C]):
    def __init__(self, design: Design[C], workload: bytes) -> None:
        values = load_case(workload)
        self.design, self.case = design, design.case(values)
        self.seed: int = values["seed"]
        self.origin = _ORIGINS[values["origin"]]
        self.mark = "c" + hashlib.sha256(workload).hexdigest()[:8]
        """In answers.yaml, so that answers to another case can be told from wrong ones."""

    @cached_property
    def questions(self) -> dict[str, Question]:
        """In the order of the steps."""
        known = {question.name: question for question in self.design.questions(self.case)}
        asked = [
            known[n] for step in self.design.steps if isinstance(step, Asks) for n in step.names
        ]
        return {question.name: question for question in dealt(asked, self.seed)}

    @property
    def evidence(self) -> str:
        return f"{self.origin}\n\n{self.design.evidence(self.case).strip()}\n"

    def scenarios(self, step: Builds) -> dict[str, Scenario]:
        draw = Draw("scenarios", step.label, self.seed)
        return {f"{step.label}-{n + 1}": step.scenario(draw) for n in range(VISIBLE_SCENARIOS)}

    @property
    def every_scenario(self) -> dict[str, Scenario]:
        builds = [step for step in self.design.steps if isinstance(step, Builds)]
        return {name: one for step in builds for name, one in self.scenarios(step).items()}

    def inputs(self) -> Files:
        page = f"# Your case\n\n{self.evidence}"
        if commands := self.design.commands(self.case):
            lines = "\n".join(commands)
            page += f"\n## To measure\n\nIn this folder:\n\n```sh\n{lines}\n```\n"
        return {
            CASE_PAGE: page.encode(),
            SCENARIOS: dump_scenarios(self.every_scenario),
            answers.NAME: self.answer_sheet({}),
            **self.design.attachments(self.case),
        }

    def answer_sheet(self, filled: Mapping[str, str]) -> bytes:
        lines = [
            f"# Write each answer after its colon. The evidence is in {CASE_PAGE}.",
            f"format: {answers.FORMAT}",
            f"lab: {self.design.name}",
            f"{answers.CASE}: {self.mark}",
        ]
        for number, step in enumerate(self.design.steps, start=1):
            entries: list[tuple[str, list[str]]] = []
            if isinstance(step, Asks):
                asked = map(self.questions.__getitem__, step.names)
                entries = [(q.name, [*wording(q.text, q.key), _form(q.key.form)]) for q in asked]
            elif isinstance(step, Measures):
                entries = [(c.name, [*wording(c.text), _form(c.form)]) for c in step.claims]
            lines += ["", "", f"# ---- Step {number}: {step.title}"] if entries else []
            for name, text in entries:
                comment = [f"# {line}" for paragraph in text for line in wrapped(paragraph, 96)]
                lines += ["", *comment, f"{name}: {filled.get(name, '')}".rstrip()]
        lines += ["", "", "# Anything for your instructor. It is not scored.", f"{answers.NOTES}:"]
        return "\n".join([*lines, ""]).encode()


def dump_scenarios(scenarios: Mapping[str, Scenario]) -> bytes:
    lines = (f" {json.dumps(name)}: {json.dumps(one)}" for name, one in scenarios.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def wording(text: str, key: Key | None = None) -> Iterator[str]:
    yield text
    if isinstance(key, Choice):
        yield from (f"  {letter}) {option.text}" for letter, option in key.lettered.items())


def wrapped(paragraph: str, width: int) -> list[str]:
    indent = " " * 5 * paragraph.startswith(" ")
    return textwrap.wrap(paragraph, width, subsequent_indent=indent, break_on_hyphens=False)


def _form(form: str) -> str:
    return f"Give {form}."
