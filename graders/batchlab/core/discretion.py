"""What a student may be told of a step whose own message might quote a secret workload."""

import builtins
import re
from collections.abc import Mapping
from typing import Any

from batchlab.core.lab import Lab
from batchlab.core.result import Status, StepResult

_EITHER_WAY = {
    Status.BLOCKED: "This rests on an earlier step, which did not pass.",
    Status.ERROR: "batchlab could not judge this step, which says nothing about your work.",
}
IN_AN_EXAM = _EITHER_WAY | {
    Status.PASSED: "Your examiner has a note on this step.",
    Status.FAILED: "This does not hold. In an exam, only your examiner sees the details.",
}
_IN_A_COURSE = _EITHER_WAY | {
    Status.PASSED: "Your instructor has a note on this step.",
    Status.FAILED: (
        "This does not hold on your course's secret workload, although your own check may pass. "
        "Only your instructor sees the details."
    ),
}
_CRASH = re.compile(r"(\S+) crashed at line (\d{1,9})(?: of (\S+))?: (\w*)")


def is_alike(judged: StepResult, public: StepResult) -> bool:
    """Whether the step went the same way without the secret, so that its message there fits."""
    same = ("status", "rule", "evidence", "withheld")
    is_same = all(getattr(judged, name) == getattr(public, name) for name in same)
    return is_same and judged.mistake in (None, public.mistake)


def outline(judged: StepResult, lab: Lab[Any], files: Mapping[str, bytes]) -> str:
    """Only words of ours or of the lab's, and a place in the student's own files."""
    cause = _crash(judged.message, files)
    if judged.mistake and not cause:
        cause = f"The mistake is {judged.mistake}. {lab.explain(judged.mistake)}"
    return f"{_IN_A_COURSE[judged.status]} {cause}".strip()


def _crash(message: str, files: Mapping[str, bytes]) -> str:
    """A script can print any traceback, so the line must exist and the exception be Python's."""
    if not (found := _CRASH.search(message)):
        return ""
    name, line, kind = found[3] or found[1], int(found[2]), found[4]
    if not 0 < line <= len(files.get(name, b"").splitlines()):
        return ""
    return f"{name} crashed at line {line}" + f" with {kind}" * hasattr(builtins, kind) + "."
