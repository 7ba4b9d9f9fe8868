"""A folder of marks that is being reviewed. Its files are the only state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from batchlab.cohort import journal, outputs, snapshot
from batchlab.core.result import Points
from batchlab.core.storage import digest
from batchlab.marks import overrides, queue
from batchlab.marks.mark import SCORE, Mark
from batchlab.marks.overrides import Decision
from batchlab.marks.queue import Item
from batchlab_reference.errors import InputError


def handle(mark: Mark) -> str:
    """Stands for a student in an address, where not every id could."""
    return digest([mark.id])[:16]


class Choice(NamedTuple):
    item: Item
    points: Points | None
    reason: str


class Saved(NamedTuple):
    """What one press of a button wrote, by student and key, and what stood there before."""

    choices: Sequence[Choice]
    before: dict[tuple[str, str], Decision | None]
    after: dict[tuple[str, str], Decision | None]
    typed_for: dict[str, str]
    """The uploads of the overrides that were typed by hand, which the journal forgets with them."""


class Refused(Exception):
    """A form that cannot be taken. The message says what to change."""


class MarksFolder:
    def __init__(self, out: Path) -> None:
        if not out.is_dir():
            raise InputError(out, "there is no such folder. Name the --out of `batchlab grade`.")
        self.out = out
        self.snapshot = snapshot.load(out)
        self.marks: dict[str, Mark] = {}
        """By their handles."""
        self._seen: dict[Path, object] = {}
        self.refresh()

    def refresh(self) -> None:
        """Takes in a new grading, or an edit of overrides.yaml."""
        if self._seen != self._stamps():
            with self.locked():
                pass

    @property
    def waiting(self) -> list[Item]:
        return [item for item in self.items if item.decision is None]

    def item(self, student: str, key: str) -> Item | None:
        """One in the queue, or else any step of the student's."""
        if not (mark := self.marks.get(student)):
            return None
        queued = (one for one in self.items if one.key == key and any(m is mark for m in one.marks))
        steps = (Item(None, (mark,), step) for step in mark.steps if str(step.step) == key)
        return next(queued, None) or next(steps, None)

    def decide(self, item: Item, points: Points | None, reason: str) -> None:
        with self.locked():
            self.save([Choice(item, points, reason)])

    def save(self, choices: Sequence[Choice]) -> Saved:
        """All of them or none. Like `undo`, it needs the lock."""
        after: dict[tuple[str, str], Decision | None] = {}
        for item, points, reason in choices:
            out_of = item.step.max_points if item.step else None
            key = SCORE if points is not None and not item.step else item.key
            for mark in item.marks:
                after[mark.id, key] = Decision(points, out_of, reason, mark.upload)
        before = {place: self._decision(*place) for place in after}
        overrides.record_many(self.out, self.snapshot.ids, after)
        return Saved(choices, before, after, dict(self.journal.override_uploads))

    def undo(self, saved: Saved) -> None:
        if any(self._decision(*place) != decision for place, decision in saved.after.items()):
            raise Refused("This has been changed since it was saved, so nothing was undone.")
        self.journal.save_override_uploads(saved.typed_for | self.journal.override_uploads)
        overrides.record_many(self.out, self.snapshot.ids, saved.before)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds off `grade` and other reviews. The marks are up to date inside, and afterwards."""
        with journal.locked(self.out, seconds=1):
            if self._seen.get(journal.PATH) != self._stamps()[journal.PATH]:
                self.snapshot, self.marks = snapshot.load(self.out), {}
                self.journal = journal.Journal(self.out, self.snapshot.cohort.lab)
                self.journal.load()
            self._follow()
            yield
            self._follow()

    def _decision(self, id: str, key: str) -> Decision | None:
        return self._decisions.get(id, {}).get(key)

    def _follow(self) -> None:
        # Stamped before the file is read, so that an edit from here on is seen next time.
        if self._seen != (stamps := self._stamps()):
            self._apply()
            self._seen = stamps | {journal.PATH: self._stamps()[journal.PATH]}

    def _apply(self) -> None:
        graded = self.snapshot.graded
        worth = {s.step: s.max_points for one in graded.values() for s in one.entry.steps}
        self._decisions = overrides.read(self.out, self.snapshot.ids, worth)
        report = self.snapshot.decided(self.journal, self._decisions)
        marks = {handle(mark): mark for mark in report.submissions}
        changed = [mark for key, mark in marks.items() if mark != self.marks.get(key)]
        outputs.write_views(self.journal, self.snapshot, report, changed)
        self.marks, self.items = marks, queue.items(report)

    def _stamps(self) -> dict[Path, object]:
        def stamp(path: Path) -> object:
            stat = path.stat() if path.exists() else None
            return stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)

        return {name: stamp(self.out / name) or 0 for name in (journal.PATH, Path(overrides.NAME))}
