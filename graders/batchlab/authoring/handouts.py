"""What a course puts into a lab's handout, and the part of a course that students may have."""

import json
import re
from collections.abc import Iterator
from typing import Any

from batchlab.core.lab import Lab
from batchlab.core.result import tidy
from batchlab.core.task import Rubric
from batchlab.course.self_check import OWN_COPY
from batchlab.course.settings import RUBRIC, SETTINGS, Course
from batchlab.course.term import Deadline, LatePolicy
from batchlab.kit import markdown
from batchlab.readers import record
from batchlab_reference.formats.text import MIB, decode, read_bytes

OWN_TEXT = "instructions.md"
_HOW_TO_CHECK = (
    f"`batchlab check .` and `batchlab run` take this course's rubric from `{OWN_COPY}` in this\n"
    f"folder. Hand in `{record.NAME}` with your work, as it says which workload is yours."
)
# The handout reads as it is, and the comment says which of the rubric's tolerances this is.
_TOLERANCE = re.compile(r"[\d.]+%<!-- *(\w+)(?:/([1-9]))? *-->")


def with_tolerances(text: str, rubric: Rubric) -> str:
    def percent(found: re.Match[str]) -> str:
        own = rubric.tolerances.get(found[1])
        return found[0] if own is None else f"{100 * own / int(found[2] or 1):g}%"

    return _TOLERANCE.sub(percent, text)


def with_course(
    text: str,
    lab: Lab[Any],
    course: Course,
    rubric: Rubric,
    deadline: Deadline | None,
    *,
    with_copy: bool,
) -> str:
    """The course's section stands before the lab's first."""
    parts = [*_dates(deadline), *_own_texts(lab, course)]
    if not course.is_exam:
        steps = [(step.number, step.title, rubric.points[step.number]) for step in lab.steps]
        total = ("", "In all", tidy(sum(rubric.points.values())))
        parts.append(markdown.table(("Step", "Title", "Points"), *steps, total))
    parts += [_HOW_TO_CHECK] * with_copy
    if not parts:
        return text
    opening, *rest = re.split(r"(?m)^(?=## )", text, maxsplit=1)
    section = "\n\n".join([f"## In {course.name}", *(part.strip() for part in parts)])
    return "\n\n".join([opening.rstrip(), section, *rest]).rstrip() + "\n"


def public_course(lab: Lab[Any], course: Course) -> dict[str, bytes]:
    """course.yaml is written anew, since the course's own names those who have extensions."""
    settings = f"format: 1\nname: {json.dumps(course.name, ensure_ascii=False)}\n"
    settings += "exam: true\n" * course.is_exam + "variants: true\n" * course.variants
    return {
        SETTINGS: settings.encode(errors="replace"),
        f"{lab.name}/{RUBRIC}": course.file(lab, RUBRIC).read_bytes(),
        f"{lab.name}/{lab.input_name}": lab.read_workload(course.file(lab, lab.input_name)),
    }


def _dates(deadline: Deadline | None) -> Iterator[str]:
    if deadline:
        policy = " ".join(_policy(deadline.policy)) if deadline.policy else ""
        yield f"**Due {deadline.shown(deadline.due)}.** {policy}"


def _policy(policy: LatePolicy) -> Iterator[str]:
    if policy.grace_minutes:
        yield f"There are {policy.grace_minutes} minutes of grace."
    if policy.percent_per_day:
        yield f"Each late day, or part of one, costs {policy.percent_per_day}% of the full points."
    if policy.max_days is not None:
        yield f"Work that is over {24 * policy.max_days} hours late earns nothing."


def _own_texts(lab: Lab[Any], course: Course) -> Iterator[str]:
    for path in (course.folder / OWN_TEXT, course.folder / lab.name / OWN_TEXT):
        if path.exists() and (data := read_bytes(path, MIB)).strip():
            yield decode(data, str(path))
