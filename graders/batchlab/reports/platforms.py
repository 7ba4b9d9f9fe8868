"""One submission's result, as Gradescope and PrairieLearn take it."""

from typing import Any

from batchlab.core.text import printable
from batchlab.marks.mark import Mark, StepMark

NO_GRADE = (
    "The grader could not finish. This is not your grade, and says nothing about your work. "
    "Submit again, or tell your instructor."
)
FAILED: dict[str, dict[str, Any]] = {
    # Gradescope has no way to say "no score".
    "gradescope": {"score": 0, "output": NO_GRADE, "output_format": "text"},
    "prairielearn": {"gradable": False, "format_errors": [NO_GRADE]},
}


def gradescope(mark: Mark) -> dict[str, Any]:
    tests = [
        {
            "number": str(step.step),
            "name": step.title + f" ({step.state})" * step.withheld,
            "score": step.points,
            "max_score": step.max_points,
            "status": "passed" if step.status == "passed" else "failed",
            "output": explanation(step),
            "output_format": "text",
            "visibility": "visible",
        }
        for step in mark.steps
    ]
    warning = f"{NO_GRADE}\n" if mark.error else ""
    summary = {"output": warning + _summary(mark), "output_format": "text"}
    return {"score": mark.score, **summary, "stdout_visibility": "hidden", "tests": tests}


def until_published(results: dict[str, Any]) -> dict[str, Any]:
    """Gradescope hides the score too, while it hides any test."""
    hidden = {"visibility": "after_published"}
    output = {"output": "Your work has been received. The marks come when they are published."}
    return results | output | hidden | {"tests": [test | hidden for test in results["tests"]]}


def prairielearn(mark: Mark) -> dict[str, Any]:
    if mark.error:
        return FAILED["prairielearn"]
    if problem := mark.upload_problem:
        return {"gradable": False, "format_errors": [printable(problem)]}
    tests = [
        {
            "name": f"Step {step.step}: {step.title}",
            "points": step.points,
            "max_points": step.max_points,
            "message": explanation(step),
        }
        for step in mark.steps
    ]
    score = mark.score / mark.max_score if mark.max_score else 0
    return {"gradable": True, "score": score, "message": _summary(mark), "tests": tests}


def _summary(mark: Mark) -> str:
    return "\n".join(remarks(mark))


def remarks(mark: Mark) -> list[str]:
    lines = [f"Checked on {mark.workload}, under the {mark.rubric} rubric.", *mark.notes]
    lines += [f"This score may be too low. {cause}" for cause in mark.open_doubts.values()]
    if mark.awaiting_points:
        lines.append(f"This score is not final: {mark.awaiting_points} points await review.")
    return list(map(printable, lines))


def explanation(step: StepMark) -> str:
    state = f"passed ({step.evidence})" if step.state == "passed" else step.state
    return printable(f"{state.capitalize()}. {step.message}".strip())
