"""One submission's result, as GitHub's step summary and as Classroom 50 takes it."""

import html
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from batchlab.marks.mark import Mark
from batchlab.reports.platforms import NO_GRADE as NO_GRADE
from batchlab.reports.platforms import explanation, remarks

_MAX_TEXT = 2000


def summary(mark: Mark) -> str:
    """HTML with no empty line in it, so that none of a student's text is read as Markdown."""
    rows = (
        f"<tr><td>{step.step}</td><td><b>{_text(step.title)}</b><br>{_text(explanation(step))}</td>"
        f"<td>{step.points}/{step.max_points}</td></tr>"
        for step in mark.steps
    )
    heading = NO_GRADE if mark.error else f"{mark.lab}: {mark.score} of {mark.max_score} points"
    lines = [
        f"<h2>{_text(heading)}</h2>",
        "<p>This is feedback, and not your grade. Your instructor grades on other input.</p>",
        *(f"<p>{_text(line)}</p>" for line in remarks(mark)),
        "<table><tr><th>Step</th><th>Result</th><th>Points</th></tr>",
        *rows,
        "</table>",
    ]
    return "\n".join(lines) + "\n"


def classroom50(mark: Mark, given: Mapping[str, str], now: datetime) -> dict[str, Any]:
    """It takes whole points only."""
    tests: list[dict[str, Any]] = [
        {
            "test-name": f"Step {step.step}: {step.title}",
            "passed": step.state == "passed",
            "score": round(step.points),
            "max-score": round(step.max_points),
        }
        for step in mark.steps
    ]
    return {
        "schema": "classroom50/result/v1",
        "classroom": given["CLASSROOM"],
        "assignment": given["ASSIGNMENT"],
        "submission": given["SUBMISSION_TAG"],
        "commit": given["COMMIT_URL"],
        "release": given["RELEASE_URL"],
        "review": given.get("REVIEW_URL") or given["COMMIT_URL"],
        "datetime": f"{now:%Y-%m-%dT%H:%M:%SZ}",
        **{key: sum(test[key] for test in tests) for key in ("score", "max-score")},
        "tests": tests,
    }


def _text(text: str) -> str:
    return html.escape(text[:_MAX_TEXT])
