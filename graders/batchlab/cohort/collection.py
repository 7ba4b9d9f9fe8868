"""A lab's uploads, each with its student and its time, and the students who have none."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from batchlab.cohort.commits import checked_out
from batchlab.core.lab import Lab
from batchlab.course.assignment import Assignment
from batchlab.course.roster import CANVAS, ID, KNOWN_TO_STUDENTS, MOODLE, Roster, Student, folded
from batchlab.course.roster_file import load_roster, read_roster
from batchlab.course.settings import Course
from batchlab.course.term import Deadline, Term, load_term
from batchlab.intake import owners
from batchlab.intake.details import COMMIT, TIME
from batchlab.intake.downloads import Download, with_distinct_ids
from batchlab.intake.uploads import Upload
from batchlab.marks.late import lateness
from batchlab.marks.mark import Mark
from batchlab.readers.times import parse_time
from batchlab_reference.errors import InputError


@dataclass(frozen=True)
class Collection:
    lab: Lab[Any]
    term: Term
    roster: Roster | None
    worksheet: Roster | None
    times: Roster | None

    @classmethod
    def of(cls, lab: Lab[Any], course: Course, worksheet: Path | None, times: Path | None) -> Self:
        sheet = read_roster(worksheet, is_worksheet=True) if worksheet else None
        given = read_roster(times) if times else None
        if given and not any(row.time for row in given.students):
            raise InputError(given.path, "no row has a time. Head the columns `id` and `time`.")
        roster = owners.joined(load_roster(course), sheet)
        return cls(lab, load_term(course, roster), roster, sheet, given)

    def uploads(self, download: Download, assignment: Assignment, scratch: Path) -> list[Upload]:
        """Commits are written to `scratch`."""
        found = with_distinct_ids([*owners.placed(download.found, self.roster, self.worksheet)])
        times = self._times(found)
        found = [
            replace(one, details=replace(one.details, time=times.get(one.id, one.details.time)))
            for one in found
        ]
        if download.layout != "git":
            return found
        if not shutil.which("git"):
            raise InputError("git", "it is not installed, and the uploads are git repositories.")
        return [
            checked_out(upload, assignment, self._deadline(upload), scratch / str(number))
            for number, upload in enumerate(found)
        ]

    def missing(self, uploads: Mapping[str, Upload]) -> list[Student]:
        return [s for s in self.roster.students if s.id not in uploads] if self.roster else []

    def stamped(self, mark: Mark, upload: Upload) -> Mark:
        """The graded mark, with whose it is, when it came, and how late that was."""
        details, deadline = upload.details, self._deadline(upload)
        time, policy = details.time, deadline and deadline.policy
        if policy and not (time or policy.platform_deducts or details.is_late is False):
            cause = "Canvas marks it late, but gives" if details.is_late else "It came with"
            remedy = "Give its time to `batchlab grade` with --times."
            details = details.with_doubt(TIME, f"{cause} no time that can be read. {remedy}")
        if details.later_work and mark.score < mark.max_score:
            details = details.with_doubt(COMMIT, details.later_work)
        return replace(
            mark,
            ids=details.ids or None,
            doubts=(mark.doubts or {}) | details.doubts or None,
            handed_in=time.astimezone(self.term.zone or time.tzinfo).isoformat() if time else None,
            commit=details.commit,
            late=lateness(time, deadline) if time and deadline else None,
        )

    def warnings(self, uploads: Sequence[Upload]) -> Iterator[str]:
        tables = filter(None, (self.roster, self.worksheet, self.times))
        yield from dict.fromkeys(warning for table in tables for warning in table.warnings)
        known = {folded(id) for upload in uploads for id in _ids(upload)}
        unused = self.term.extensions.get(self.lab.name, {}).keys() - known
        if unused and not self.roster:
            yield f"These ids have an extension, but no upload: {', '.join(sorted(unused))}"
        if self.lab.name not in self.term.deadlines:
            return
        if any(upload.details.commit for upload in uploads):
            yield "Students can set a commit's date. To go by other times, pass --times."
        if self.worksheet and self.term.zone:
            yield f"The worksheet's times are read as {self.term.zone}, the course's time zone."

    def _deadline(self, upload: Upload) -> Deadline | None:
        ids = upload.details.ids
        return self.term.deadline(self.lab.name, [ids[ID]] if ID in ids else _ids(upload))

    def _times(self, uploads: Sequence[Upload]) -> dict[str, datetime]:
        """The instructor's, or else the worksheet's. One that Moodle translated is not known."""
        found = {}
        for upload in uploads:
            number = upload.details.ids.get(MOODLE, "")
            for row in self.worksheet.find(number, MOODLE) if self.worksheet else ():
                with suppress(ValueError):
                    found[upload.id] = parse_time(row.time, self.term.zone)
        if not self.times:
            return found
        senders = [Student(one.id, {ID: one.id} | one.details.ids) for one in uploads]
        everyone = Roster(self.times.path, senders)
        given: dict[str, datetime] = {}
        lines: dict[str, int] = {}
        for row in (row for row in self.times.students if row.time):
            sent = everyone.find_by(row.ids)
            if not sent and self.roster:
                sent = [one for s in self.roster.group(row.id) for one in everyone.find(s.id)][:1]
            if len(sent) != 1:
                cause = f"{'several uploads have' if sent else 'no upload has'} the id {row.id}."
                raise InputError(self.times.path, cause, row.line)
            if (first := lines.setdefault(sent[0].name, row.line)) != row.line:
                cause = (
                    f"{sent[0].name} has a time on line {first} too. Keep one row for a student."
                )
                raise InputError(self.times.path, cause, row.line)
            try:
                given[sent[0].name] = parse_time(row.time, self.term.zone)
            except ValueError as error:
                raise InputError(self.times.path, str(error), row.line) from None
        # A group hands in once.
        shared = {one.parts: given[one.id] for one in uploads if one.id in given}
        return found | {one.id: shared[one.parts] for one in uploads if one.parts in shared} | given


def _ids(upload: Upload) -> list[str]:
    given = upload.details.ids
    return [upload.id, *(given[kind] for kind in (*KNOWN_TO_STUDENTS, CANVAS) if kind in given)]
