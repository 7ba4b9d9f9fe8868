"""What a cohort is graded by, and the grading of one upload. This is all that a worker needs."""

import json
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import batchlab_reference
from batchlab import catalog
from batchlab.cohort import similarity
from batchlab.core import storage
from batchlab.core.folder import Folder
from batchlab.core.grading import grade_attempt, ungraded
from batchlab.core.model import GraderError, Rubric, Sandbox, Task, Workload
from batchlab.course.assignment import choose_workload
from batchlab.course.settings import EXPECTED, Course
from batchlab.intake.expected_files import ExpectedFiles
from batchlab.intake.uploads import Upload, opened
from batchlab.reports.json_report import to_entry
from batchlab.sandbox.identity import runtime

Graded = dict[str, Any]
"""One upload's report `entry`, with its `charts` and its scripts' `fingerprints`."""


@cache
def code_digest() -> str:
    ours = (storage.PACKAGE, Path(batchlab_reference.__file__).resolve().parent)
    return storage.source_digest(*ours, *catalog.outside().values())


@cache
def expected_files(name: str) -> ExpectedFiles:
    lab, example = catalog.load(name), []
    # A lab from outside the package may have no worked example.
    with suppress(OSError, ValueError, KeyError):
        example = list(json.loads((lab.folder / EXPECTED).read_bytes())["example_sha256"])
    return ExpectedFiles(lab.files, {path.partition("/")[2] for path in example})


@dataclass(frozen=True)
class Plan:
    lab: str
    course: Course
    rubric: Rubric
    workload: Workload | None
    """None gives each student their variant."""
    sandbox: Sandbox
    private: tuple[Path, ...] = ()
    replays: Path | None = None

    def digest(self) -> str:
        """Of all that can change a result, other than the upload."""
        settings = (self.lab, self.course.name, self.course.secret, self.rubric, self.workload)
        return storage.digest([code_digest(), runtime(), self.sandbox, repr(settings)])

    def grade(self, upload: Upload) -> Graded:
        lab, task = catalog.load(self.lab), self._task(upload)
        if upload.afresh and task.replays:
            shutil.rmtree(task.replays, ignore_errors=True)
        try:
            with opened(upload, expected_files(lab.name)) as (folder, notes):
                task = replace(task, folder=folder, notes=tuple(notes))
                result, attempt = grade_attempt(lab, task)
                charts = [asdict(chart) for chart in lab.charts(attempt)]
                prints = similarity.pack(similarity.fingerprints(Folder(folder).contents))
        except Exception as stop:
            result, charts, prints = ungraded(lab, task, stop), [], ""
        return {"entry": _named(to_entry(result), upload), "charts": charts, "fingerprints": prints}

    def lost(self, upload: Upload, cause: str) -> Graded:
        """For an upload whose worker gave no answer."""
        result = ungraded(catalog.load(self.lab), self._task(upload), GraderError(cause))
        return {"entry": _named(to_entry(result), upload), "charts": [], "fingerprints": ""}

    def _task(self, upload: Upload) -> Task:
        lab, student = catalog.load(self.lab), None if self.workload else upload.variant
        return Task(
            id=upload.id,
            folder=Path(),
            workload=self.workload or choose_workload(lab, self.course, student),
            hidden_seed=self.course.hidden_seed(lab, student),
            rubric=self.rubric,
            sandbox=self.sandbox,
            private=self.private,
            notes=upload.notes,
            replays=self.replays and self.replays / storage.digest([upload.id])[:32],
        )


def _named(entry: dict[str, Any], upload: Upload) -> dict[str, Any]:
    return entry | {"name": upload.name}
