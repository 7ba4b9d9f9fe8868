"""The times and the worksheet that an instructor gives. A regrade remembers them."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Self

import msgspec

from batchlab.core.storage import write_atomically
from batchlab.course.roster import ID, Roster, Student
from batchlab.intake.uploads import Upload
from batchlab.readers.times import parse_time
from batchlab_reference.errors import InputError, check_format

FORMAT = 1
PATH = Path(".batchlab", "given.json")

Times = Mapping[str, datetime | None]
"""By the upload's id."""


@dataclass(frozen=True)
class KeptTime:
    id: str
    source: str
    """The name of the upload's file or folder, which outlasts a change of roster."""
    work: str
    time: datetime


@dataclass(frozen=True)
class Given:
    times: list[KeptTime] = field(default_factory=list)
    worksheet: str = ""
    participants: list[Student] = field(default_factory=list)
    worksheet_times: list[KeptTime] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """Those of all uploads at the last grading, which tell a renamed one from one that stayed."""

    @classmethod
    def load(cls, out: Path) -> Self:
        if not (path := out / PATH).exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            check_format(path, stored["format"], FORMAT)
            return msgspec.convert(stored, cls)
        except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            cause = "this cannot be read. Delete it, and give any --times and --worksheet again."
            raise InputError(path, cause) from None

    def save(self, out: Path) -> None:
        stored = {"format": FORMAT, **msgspec.to_builtins(self)}
        write_atomically(out / PATH, json.dumps(stored).encode(), 0o600)


class Memory:
    """Ties times to the work that they were given for."""

    def __init__(self, uploads: Sequence[Upload], work_of: Callable[[Upload], str]) -> None:
        self._uploads, self._work_of = {upload.id: upload for upload in uploads}, work_of

    def updated(self, kept: Sequence[KeptTime], new: Times) -> list[KeptTime]:
        """An empty time drops the one that was kept."""
        uploads = [self._uploads[id] for id in new]
        ids, sources = new.keys(), set(map(_source, uploads))
        found = [one for one in kept if one.id not in ids and one.source not in sources]
        works = defaultdict(set)
        for one in kept:
            works[one.id, one.time].add(one.work)
            works[one.source, one.time].add(one.work)
        for upload in uploads:
            if time := new[upload.id]:
                # A row that is given again still speaks of the work that it was first given for.
                before = works[upload.id, time] | works[_source(upload), time]
                work = self._work_of(upload)
                work = work if work in before else max(before, default="") or work
                found.append(KeptTime(upload.id, _source(upload), work, time))
        return found

    @property
    def sources(self) -> list[str]:
        return sorted(set(map(_source, self._uploads.values())))

    def followed(self, kept: Sequence[KeptTime], earlier: Container[str]) -> list[KeptTime]:
        """The same times, under today's ids and names. `earlier` has the last grading's names."""
        known, present = self.recalled(kept), set(self.sources)
        kept = self.updated(kept, {id: time for id, time in known.items() if time})
        left = [one for one in kept if one.source not in present]
        new = [u for u in self._uploads.values() if left and _source(u) not in earlier]
        for upload in (one for one in new if not known.get(one.id)):
            work = self._work_of(upload)
            if times := [one.time for one in left if one.work == work]:
                heirs = {_source(one) for one in new if self._work_of(one) == work}
                # A time that may be another's fits no work, so the mark waits for a new one.
                work = work if len(heirs) == len(set(times)) == 1 else ""
                kept.append(KeptTime(upload.id, _source(upload), work, times[0]))
        return kept

    def recalled(self, kept: Sequence[KeptTime]) -> Times:
        """The time is empty for a student whose work has changed since."""
        theirs = defaultdict(list)
        for one in kept:
            theirs["id", one.id].append(one)
            theirs["source", one.source].append(one)
        return {
            id: next((one.time for one in own if one.work == self._work_of(upload)), None)
            for id, upload in self._uploads.items()
            if (own := theirs["id", id] + theirs["source", _source(upload)])
        }


def team(upload: Upload) -> tuple[str, ...]:
    """It is the same for all who handed in one piece of work together."""
    return upload.variant, *(name for name, _ in upload.parts)


def in_table(
    table: Roster, uploads: Sequence[Upload], roster: Roster | None, zone: tzinfo | None
) -> Times:
    senders = [Student(one.id, {ID: one.id} | one.details.ids) for one in uploads]
    everyone = Roster(table.path, senders)
    given: dict[str, datetime | None] = {}
    lines: dict[str, int] = {}
    for row in table.students:
        sent = everyone.find_by(row.ids)
        if not sent and roster:
            sent = [one for s in roster.group(row.id) for one in everyone.find(s.id)][:1]
        if not row.time:
            given = {one.name: None for one in sent} | given
            continue
        if len(sent) != 1:
            cause = f"{'several uploads have' if sent else 'no upload has'} the id {row.id}."
            raise InputError(table.path, cause, row.line)
        if (first := lines.setdefault(sent[0].name, row.line)) != row.line:
            cause = f"{sent[0].name} has a time on line {first} too. Keep one row for a student."
            raise InputError(table.path, cause, row.line)
        try:
            given[sent[0].name] = parse_time(row.time, zone)
        except ValueError as error:
            raise InputError(table.path, str(error), row.line) from None
    # A group hands in once.
    named = sorted((one for one in uploads if one.id in given), key=lambda one: one.id in lines)
    shared = {team(one): given[one.id] for one in named}
    return {
        one.id: given.get(one.id) or shared[team(one)] for one in uploads if team(one) in shared
    }


def _source(upload: Upload) -> str:
    return upload.parts[-1][1].name if upload.parts else upload.id
