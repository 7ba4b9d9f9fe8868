"""An exam's handout: the lab's own, with the candidate's rules, and only the steps that are set."""

import re
import textwrap
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from batchlab.core.lab import Lab
from batchlab.exam.plan import minutes, plan_of
from batchlab.kit import markdown

_STEPS = r"(\d+)(?:( to | and |\u2013)(\d+))?"
_IN_HEADING = re.compile(rf"(#+ .*?\b[Ss]tep)s? {_STEPS}")
_LEADING = re.compile(rf"(\| |\*\*Steps? ){_STEPS}(?: \||\.)")
_STEP_TABLE = re.compile(r"\| Steps? \|")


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
