"""One submission's result, as Gradescope and PrairieLearn take it."""

from typing import Any

from batchlab.core.text import printable
from batchlab.reports.json_report import Entry, first_error, upload_problem

NO_GRADE = (
    "The grader could not finish. This is not your grade, and says nothing about your work. "
    "Submit again, or tell your instructor."
)
FAILED: dict[str, dict[str, Any]] = {
    # Gradescope has no way to say "no score".
    "gradescope": {"score": 0, "output": NO_GRADE, "output_format": "text"},
    "prairielearn": {"gradable": False, "format_errors": [NO_GRADE]},
}


def gradescope(entry: Entry) -> dict[str, Any]:
    tests = [
        {
            "number": str(step["step"]),
            "name": step["title"],
            "score": step["points"],
            "max_score": step["max_points"],
            "status": "passed" if step["status"] == "passed" else "failed",
            "output": _explanation(step),
            "output_format": "text",
            "visibility": "visible",
        }
        for step in entry["steps"]
    ]
    warning = f"{NO_GRADE}\n" if first_error(entry) else ""
    summary = {"output": warning + _summary(entry), "output_format": "text"}
    return {"score": entry["score"], **summary, "stdout_visibility": "hidden", "tests": tests}


def prairielearn(entry: Entry) -> dict[str, Any]:
    if first_error(entry):
        return FAILED["prairielearn"]
    if problem := upload_problem(entry):
        return {"gradable": False, "format_errors": [printable(problem)]}
    tests = [
        {
            "name": f"Step {step['step']}: {step['title']}",
            "points": step["points"],
            "max_points": step["max_points"],
            "message": _explanation(step),
        }
        for step in entry["steps"]
    ]
    score = entry["score"] / entry["max_score"] if entry["max_score"] else 0
    return {"gradable": True, "score": score, "message": _summary(entry), "tests": tests}


def _summary(entry: Entry) -> str:
    lines = [
        f"Checked on {entry['workload']}, under the {entry['rubric']} rubric.",
        *entry["notes"],
    ]
    return "\n".join(map(printable, lines))


def _explanation(step: dict[str, Any]) -> str:
    state = f"passed ({step['evidence']})" if step["status"] == "passed" else step["status"]
    return printable(f"{state.capitalize()}. {step['message']}".strip())
