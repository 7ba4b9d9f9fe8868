"""What a student is handed. In an exam it is a sealed folder, with only the chosen steps."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, partial
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from batchlab.authoring import handouts, materials
from batchlab.core.lab import Example, Files, Lab
from batchlab.core.rules import Step
from batchlab.core.storage import SEALED, digest
from batchlab.core.task import Rubric
from batchlab.course.settings import Course
from batchlab.course.term import Deadline
from batchlab.exam import sealed
from batchlab.exam.plan import minutes, plan_of
from batchlab.exam.sealed import Form, Layout, Sealed, SealedExample, SealedStep
from batchlab.kit import markdown
from batchlab.kit.interview_lab import InterviewLab
from batchlab.kit.questions import Claim
from batchlab.kit.scenarios import SCENARIOS
from batchlab.kit.script_rules import INPUT_PATH
from batchlab.kit.variant import variant_of

_FOR_PYTEST = {
    "checks/conftest.py": b'pytest_plugins = ["batchlab.plugin"]\n',
    "checks/test_sealed.py": b'"""pytest lists the rules of sealed.json under this file."""\n',
}

_STEPS = r"(\d+)(?:( to | and |\u2013)(\d+))?"
_IN_HEADING = re.compile(rf"(#+ .*?\b[Ss]tep)s? {_STEPS}")
_LEADING = re.compile(rf"(\| |\*\*Steps? ){_STEPS}(?: \||\.)")
_STEP_TABLE = re.compile(r"\| Steps? \|")


def handed_out(
    lab: Lab[Any],
    course: Course,
    workload: bytes,
    deadline: Deadline | None = None,
    *,
    with_copy: bool = False,
) -> Files:
    """`with_copy` says that the folder will hold the public part of the course."""
    rubric = course.rubric(lab)
    files = (
        _sealed_folder(lab, workload, rubric)
        if course.is_exam
        else materials.starter(lab, workload)
    )
    text = handouts.with_tolerances(files[materials.HANDOUT].decode(), rubric)
    if not course.is_bundled:
        text = handouts.with_course(text, lab, course, rubric, deadline, with_copy=with_copy)
    return files | {materials.HANDOUT: text.encode()}


def _sealed_folder(lab: Lab[Any], workload: bytes, rubric: Rubric) -> Files:
    files, steps = materials.starter(lab, workload) | _FOR_PYTEST, []
    handout = exam_handout(lab, files[materials.HANDOUT].decode(), workload, rubric.points)
    files[materials.HANDOUT] = handout.encode()
    if isinstance(lab, InterviewLab):
        files |= variant_of(lab, workload).inputs(rubric.points)
    solved, scripts = cache(partial(_solved_example, lab, workload)), lab.scripts(workload)
    for step in (step for step in lab.steps if step.number in rubric.points):
        plan = plan_of(lab)[step.number]
        example = lab.example(workload, step.number)
        example = example or _usual_example(lab, plan.example or plan.files, solved)
        stored = _store(lab, example, files) if example else None
        forms = _forms(lab, workload, step)
        given = [files.get(name, b"") for name in plan.files]
        must_change = any(scripts[n] != files.get(n) for n in plan.files if n in scripts)
        starter = digest(given) if all(given) and must_change else ""
        steps.append(SealedStep(step.number, step.title, plan.files, forms, stored, starter))
    tolerances = rubric.tolerances
    description = Sealed(
        format=sealed.FORMAT,
        lab=lab.name,
        title=lab.title,
        made_for=sealed.made_for(workload, rubric.points),
        work_dir=lab.work_dir,
        input_path=INPUT_PATH if SCENARIOS in files else lab.input_path,
        files=list(lab.files),
        layouts={
            name: Layout({key: kind.name for key, kind in fields.items()}, rows)
            for name, (fields, rows) in lab.layouts.items()
        },
        tolerance=tolerances.get("script", tolerances.get("relative", 0.01)),
        limits=rubric.limits,
        steps=steps,
    )
    return files | {SEALED: description.dump()}


def _solved_example(lab: Lab[Any], workload: bytes) -> tuple[bytes, Files]:
    """On a workload of its own, or its outputs would be the candidate's answers."""
    other = lab.draw_hidden(f"example {digest([workload])}", workload)
    return lab.inputs(other)[lab.input_name], materials.solution(lab, other)


def _usual_example(
    lab: Lab[Any], wanted: Collection[str], solved: Callable[[], tuple[bytes, Files]]
) -> Example | None:
    results = [name for name in wanted if name.lower() in lab.results]
    if isinstance(lab, InterviewLab) or not results:
        return None
    input, solution = solved()
    return Example(input, {name: solution[name] for name in results})


def _store(lab: Lab[Any], example: Example, files: Files) -> SealedExample:
    """Steps whose examples have the same input share a folder."""
    path = example.input_path or lab.input_path
    places = (PurePosixPath(f"examples/{n}", PurePosixPath(path).name) for n in count(1))
    input = next(one for one in places if files.get(str(one), example.input) == example.input)
    files[str(input)] = example.input
    outputs: dict[str, list[str]] = {}
    for number, accepted in enumerate((example.outputs, *example.also)):
        for name, data in accepted.items():
            saved = str(input.with_name(f"also-{number}-{name}" if number else f"expected-{name}"))
            files[saved] = data
            outputs.setdefault(name, []).append(saved)
    return SealedExample(path, str(input), outputs, example.script)


def _forms(lab: Lab[Any], workload: bytes, step: Step) -> dict[str, Form]:
    if not isinstance(lab, InterviewLab):
        return {}
    variant = variant_of(lab, workload)
    forms = {name: Form.of(variant.questions[name].key) for name in step.subjects(str)}
    return forms | {c.name: Form.of(variant.reference_keys[c.name]) for c in step.subjects(Claim)}


def exam_handout(lab: Lab[Any], text: str, workload: bytes, points: Mapping[int, float]) -> str:
    title, _, rest = text.partition("\n")
    sections = re.split(r"(?m)^(?=## )", rest)
    kept = (_section(section, points) for section in sections[1:])
    own = _about_the_exam(lab, workload, points)
    return "".join([title, "\n", sections[0].rstrip(), "\n\n", own, "\n\n", *kept]).rstrip() + "\n"


def _about_the_exam(lab: Lab[Any], workload: bytes, points: Mapping[int, float]) -> str:
    rows = [
        (step.number, step.title, points[step.number], plan_of(lab)[step.number].minutes)
        for step in lab.steps
        if step.number in points
    ]
    parts = [
        "## This exam",
        f"Do the steps in this table. They should take about {minutes(lab, points)} minutes.",
        markdown.table(("Step", "Title", "Points", "Minutes"), *rows),
        "`batchlab check .` says whether your answers can be read, and whether your scripts give "
        "the outputs in `examples/`. It cannot say whether an answer is right, so **it is not your "
        "grade**. Your score is also shown with a correction for guessing, in which a wrong choice "
        "costs more than a blank.",
    ]
    if rules := lab.exam_rules(workload):
        parts += [
            "### Your own rules",
            "These rules were drawn for you, and your code must follow them. Where the rest of "
            "this handout differs, they win. Its worked examples do not use them. Those in "
            "`examples/` do, but may not try every one.",
            "\n".join(textwrap.fill(f"- {rule}", 100, subsequent_indent="  ") for rule in rules),
        ]
    return markdown.page(*parts)


def _section(text: str, chosen: Collection[int]) -> str:
    """A heading, a paragraph or a table's row goes if it names only steps that are left out."""
    if heading := _IN_HEADING.match(text):
        if not (steps := _among(heading, chosen)):
            return ""
        if steps != _among(heading, range(1000)):
            listed = f"{'s' * (len(steps) > 1)} {', '.join(map(str, steps))}"
            text = f"{heading[1]}{listed}{text[heading.end() :]}"
    return "\n\n".join(_paragraphs(text, chosen)).rstrip() + "\n\n"


def _paragraphs(text: str, chosen: Collection[int]) -> Iterator[str]:
    def is_set(line: str) -> bool:
        return not (named := _LEADING.match(line)) or bool(_among(named, chosen))

    keeping = True
    for paragraph in text.split("\n\n"):
        if paragraph.startswith(("**Step", "#")):
            keeping = is_set(paragraph)
        if keeping and _STEP_TABLE.match(paragraph):
            yield "\n".join(filter(is_set, paragraph.split("\n")))
        elif keeping:
            yield paragraph


def _among(named: re.Match[str], chosen: Collection[int]) -> list[int]:
    first, last = int(named[2]), int(named[4] or named[2])
    steps = (first, last) if named[3] == " and " else range(first, last + 1)
    return [step for step in steps if step in chosen]
