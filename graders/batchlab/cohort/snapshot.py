"""A graded cohort before any person's decision, from which the outputs can be written again."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from batchlab.cohort import bindings
from batchlab.cohort.grading import Graded
from batchlab.cohort.journal import STATE, Journal
from batchlab.core.storage import digest, write_atomically
from batchlab.course.settings import RUBRIC, SETTINGS, Course, load_course
from batchlab.course.term import load_term
from batchlab.marks import overrides
from batchlab.marks.overrides import Overrides
from batchlab.marks.report import Absent, Cohort, Report
from batchlab_reference.errors import InputError, check_format

FORMAT = 1
PATH = Path(STATE, "graded.json")


@dataclass(frozen=True)
class Snapshot:
    title: str
    rules: dict[str, list[str]]
    """Each step's rules, by its number."""
    cohort: Cohort
    graded: dict[str, Graded]
    """With an empty result for each student who handed in nothing."""
    course_folder: str
    course_digest: str

    def save(self, out: Path) -> None:
        graded = {id: replace(one, fingerprints="") for id, one in self.graded.items()}
        stored = {"format": FORMAT, **vars(self), "graded": graded}
        write_atomically(out / PATH, json.dumps(stored, default=vars).encode())

    def decided(self, journal: Journal, decisions: Overrides) -> Report:
        own = bindings.bound(journal, decisions, self.graded)
        marks = [overrides.applied(one.entry, own.get(id, {})) for id, one in self.graded.items()]
        absent = {m.id: m for m in marks if m.missing and not decisions.get(m.id)}
        missing = [Absent(m.id, m.name or "", m.ids or {}) for m in absent.values()]
        marks = [mark for mark in marks if mark.id not in absent]
        return Report(marks, replace(self.cohort, missing=missing))

    @property
    def ids(self) -> overrides.Ids:
        return overrides.ids_of(one.entry for one in self.graded.values())


def load(out: Path) -> Snapshot:
    try:
        stored = json.loads((out / PATH).read_bytes())
        check_format(out / PATH, stored["format"], FORMAT)
        return msgspec.convert(stored, Snapshot)
    except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
        cause = "this holds no marks that can be reviewed, or an earlier batchlab wrote them."
        raise InputError(out, f"{cause} Run `batchlab grade` with this folder as --out.") from None


def course_digest(course: Course, lab: str) -> str:
    """Of what an instructor may edit that moves a mark. The lab itself need not be installed."""
    path = course.folder / lab / RUBRIC
    rubric = path.read_bytes() if path.is_file() else b""
    return digest([course.secret, rubric, load_term(course).digests.get(lab, "")])


def check_course(marks: Path, course: Course | None = None) -> None:
    """By default against the folder that they were graded with, if that is still there."""
    if not ((out := marks if marks.is_dir() else marks.parent) / PATH).exists():
        return
    graded = load(out)
    if not course and Path(graded.course_folder, SETTINGS).is_file():
        course = load_course(Path(graded.course_folder))
    if course and graded.course_digest != course_digest(course, graded.cohort.lab):
        cause = "the course's rubric, dates or secret have changed since it was graded."
        raise InputError(marks, f"{cause} Run `batchlab grade` again.")
