"""A report as JUnit XML: a suite for each student, and a case for each step."""

from collections.abc import Sequence
from html import escape

from batchlab.core.text import printable
from batchlab.marks.mark import AWAITS_REVIEW, Mark

# A blocked step earns nothing, so it must not look like a harmless skip.
_ELEMENTS = {"failed": "failure", "blocked": "failure", "error": "error", AWAITS_REVIEW: "skipped"}


def render(marks: Sequence[Mark]) -> bytes:
    suites = "".join(map(_suite, marks))
    return f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n{suites}</testsuites>\n'.encode()


def _suite(mark: Mark) -> str:
    student, cases = escape(printable(mark.id)), []
    kinds = [_ELEMENTS.get(step.state) for step in mark.steps]
    for step, kind in zip(mark.steps, kinds, strict=True):
        name = escape(f"step {step.step}: {step.title}")
        message = f"This step {AWAITS_REVIEW}. " * (kind == "skipped") + step.message
        detail = f'<{kind} message="{escape(printable(message))}"/>' if kind else ""
        cases.append(f'  <testcase classname="{student}" name="{name}">{detail}</testcase>\n')
    counts = (
        f'tests="{len(cases)}" failures="{kinds.count("failure")}" errors="{kinds.count("error")}"'
    )
    counts += f' skipped="{kinds.count("skipped")}"'
    return f'<testsuite name="{student}" {counts}>\n{"".join(cases)}</testsuite>\n'
