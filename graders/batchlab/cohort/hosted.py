"""Grading one submission inside a course platform's container. The exported scripts call this."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from batchlab import catalog
from batchlab.cohort.plan import Plan
from batchlab.core.model import GraderError, Sandbox, Standard
from batchlab.core.storage import write_atomically
from batchlab.course.assignment import course_workload
from batchlab.course.settings import load_course
from batchlab.intake.downloads import gradescope_id
from batchlab.intake.uploads import Upload
from batchlab.reports import platforms
from batchlab.sandbox import bubblewrap


def main(platform: str, package: Path, root: Path) -> None:
    """The calling script has already written a result that says grading failed."""
    settings = json.loads((package / "settings.json").read_bytes())
    lab, course = catalog.load(settings["lab"]), load_course(package / "course")
    student = _student(platform, root) if settings["variants"] else "submission"
    plan = Plan(
        lab=lab.name,
        course=course,
        rubric=course.rubric(lab, Standard(settings["rubric"])),
        workload=None if settings["variants"] else course_workload(lab, course),
        sandbox=_sandbox(),
        private=(package, root / "results"),
    )
    work = root / ("submission" if platform == "gradescope" else "student")
    entry = plan.grade(Upload(student, ((work.name, work),), student))["entry"]
    view = platforms.gradescope if platform == "gradescope" else platforms.prairielearn
    write_atomically(root / "results" / "results.json", json.dumps(view(entry)).encode())


def _student(platform: str, root: Path) -> str:
    """The platform's word for who this is, whatever the upload claims."""
    if platform == "gradescope":
        users: list[Any] = json.loads((root / "submission_metadata.json").read_bytes())["users"]
        # An instructor's test run has no user.
        return min(map(gradescope_id, users), default="") or "test"
    return str(json.loads((root / "data" / "data.json").read_bytes())["variant_seed"])


def _sandbox() -> Sandbox:
    if not bubblewrap.obstacle():
        return Sandbox.BUBBLEWRAP
    if os.geteuid() != 0:
        raise GraderError("without bubblewrap or root, students' code could rewrite its grade.")
    return Sandbox.OTHER_USER


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
