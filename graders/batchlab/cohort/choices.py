"""What a person chose for an upload: whose it is, when it came, and whether it is the one to count.

Uploads are graded and stored under the ids that they came with. The choices are laid over those
results, so that each can be changed or taken back.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from batchlab.core.storage import digest
from batchlab.course.term import Deadline, LatePolicy
from batchlab.intake.details import OWNER, TIME, UPLOAD, student_of
from batchlab.marks.late import lateness
from batchlab.marks.mark import REGRADE, Mark
from batchlab.marks.overrides import Choices, chosen_for
from batchlab.readers.times import parse_time

_REGRADE = "What you chose may change what is graded. Run `batchlab grade` again to apply it."


@dataclass(frozen=True)
class Source:
    """An upload for which something may be chosen."""

    name: str
    work: str
    """A choice holds for this digest. For a repository, it is the same whichever commit counts."""
    is_unplaced: bool
    due: str
    graded_with: dict[str, str]
    """The choices that stood when it was graded."""


@dataclass(frozen=True)
class Owner:
    name: str
    ids: dict[str, str]
    due: str


@dataclass(frozen=True)
class Options:
    """What can be chosen, with all that it takes to apply a choice without the course."""

    sources: dict[str, Source] = field(default_factory=dict)
    owners: dict[str, Owner] = field(default_factory=dict)
    zone_name: str = ""
    policy: LatePolicy | None = None
    owner_matters: bool = False
    """Whether another owner has another variant, or another row in Moodle's worksheet."""

    @property
    def zone(self) -> tzinfo | None:
        return ZoneInfo(self.zone_name) if self.zone_name else None

    def uploads_of(self, student: str, choices: Choices) -> list[str]:
        return [id for id in self.sources if self.student(id, choices) == student]

    def student(self, id: str, choices: Choices) -> str:
        return self._standing(id, choices).get(OWNER) or student_of(id)

    def digest_of(self, ids: list[str]) -> str:
        """A choice among uploads holds until one of them changes, or another comes."""
        return digest(part for id in ids for part in (id, self.sources[id].work))[:20]

    def applied(self, marks: Mapping[str, Mark], choices: Choices) -> Iterator[tuple[str, Mark]]:
        """Each mark that counts, with the id that it is stored under."""
        theirs = defaultdict(list)
        for id in marks:
            theirs[self.student(id, choices) if id in self.sources else id].append(id)
        for student, ids in theirs.items():
            ids = [id for id in ids if not marks[id].missing] or ids
            chosen = {}
            if ids[1:] and (one := self._upload(student, choices)) in ids:
                chosen = {UPLOAD: f"Of {len(ids)} uploads, you chose {self.sources[one].name}."}
                ids = [one]
            # Those that came under the student's id keep their numbers.
            ids.sort(key=lambda id: student_of(id) != student)
            for number, id in enumerate(ids, 1):
                mark = self._chosen(marks[id], choices, chosen) if id in self.sources else marks[id]
                if (new := f"{student} #{number}" if number > 1 else student) != id:
                    former = tuple(sorted({id, *mark.former_ids} - {new}))
                    mark = replace(mark, id=new, source=id, former_ids=former)
                yield id, mark

    def _upload(self, student: str, choices: Choices) -> str:
        among = self.digest_of(self.uploads_of(student, choices))
        return chosen_for(choices, student, among).get(UPLOAD, "")

    def _standing(self, id: str, choices: Choices) -> dict[str, str]:
        found = chosen_for(choices, id, self.sources[id].work)
        if not self.sources[id].is_unplaced or found.get(OWNER) not in self.owners:
            found.pop(OWNER, None)
        return found

    def _chosen(self, mark: Mark, choices: Choices, chosen: dict[str, str]) -> Mark:
        source, now = self.sources[mark.id], self._standing(mark.id, choices)
        doubts = {key: text for key, text in (mark.doubts or {}).items() if key not in now}
        changed = {key for key, _ in now.items() ^ source.graded_with.items()}
        matters = changed and (mark.commit or (OWNER in changed and self.owner_matters))
        if matters or changed - now.keys():
            doubts[REGRADE] = _REGRADE
        due, chosen = source.due, dict(chosen)
        if owner := self.owners.get(now.get(OWNER, "")):
            mark, due = replace(mark, name=owner.name or None, ids=owner.ids), owner.due
            chosen[OWNER] = f"You chose {now[OWNER]} as the owner of {source.name}."
        if TIME in now:
            time = parse_time(now[TIME], UTC).astimezone(self.zone or UTC)
            mark = replace(mark, handed_in=time.isoformat())
            chosen[TIME] = f"You chose {time:%Y-%m-%d %H:%M %Z} as its time."
        if changed and due and mark.handed_in:
            deadline = Deadline(datetime.fromisoformat(due), self.policy, self.zone or UTC)
            mark = replace(mark, late=lateness(datetime.fromisoformat(mark.handed_in), deadline))
        return replace(mark, doubts=doubts or None, chosen=chosen or None)
