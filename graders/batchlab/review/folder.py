"""A folder of marks that is being reviewed. Its files are the only state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batchlab.cohort import journal, outputs, snapshot
from batchlab.core.result import Points
from batchlab.core.storage import digest
from batchlab.marks import overrides, queue
from batchlab.marks.mark import SCORE, Mark
from batchlab.marks.overrides import Decision
from batchlab.marks.queue import Doubt, Item
from batchlab_reference.errors import InputError


def handle(mark: Mark) -> str:
    """Stands for a student in an address, where not every id could."""
    return digest([mark.id])[:16]


def version(item: Item) -> str:
    """Of what a person is shown. Their decision holds only for that."""
    step = item.step and (item.step.status, item.step.max_points)
    return digest([repr(step), *(f"{mark.id} {mark.upload}" for mark in item.marks)])[:16]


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
            with self._current():
                pass

    def item(self, student: str, key: str) -> Item | None:
        """One in the queue, or else any step of the student's."""
        if not (mark := self.marks.get(student)):
            return None
        queued = (one for one in self.items if one.key == key and any(m is mark for m in one.marks))
        steps = (Item(None, (mark,), step) for step in mark.steps if str(step.step) == key)
        return next(queued, None) or next(steps, None)

    def decide(self, item: Item, points: Points | None, reason: str) -> None:
        out_of = item.step.max_points if item.step else None
        decisions = {mark.id: Decision(points, out_of, reason, mark.upload) for mark in item.marks}
        # Points for work that was started on another workload are the whole score.
        is_score = item.doubt is Doubt.VARIANT and (points is not None or item.marks[0].is_set)
        with self._current():
            overrides.record(
                self.out, self.snapshot.ids, SCORE if is_score else item.key, decisions
            )

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Holds off `grade`, and afterwards brings every output up to date."""
        with journal.locked(self.out, seconds=1):
            if self._seen.get(journal.PATH) != self._stamps()[journal.PATH]:
                self.snapshot, self.marks = snapshot.load(self.out), {}
                self.journal = journal.Journal(self.out, self.snapshot.cohort.lab)
                self.journal.load()
            yield
            # Before it is read, so that an edit from here on is seen next time.
            edited = self._stamps()[Path(overrides.NAME)]
            self._apply()
            self._seen = self._stamps() | {Path(overrides.NAME): edited}

    def _apply(self) -> None:
        graded = self.snapshot.graded
        worth = {s.step: s.max_points for one in graded.values() for s in one.entry.steps}
        decisions = overrides.read(self.out, self.snapshot.ids, worth)
        report = self.snapshot.decided(self.journal, decisions)
        marks = {handle(mark): mark for mark in report.submissions}
        changed = [mark for key, mark in marks.items() if mark != self.marks.get(key)]
        outputs.write_views(self.journal, self.snapshot, report, changed)
        self.marks, self.items = marks, queue.items(report)

    def _stamps(self) -> dict[Path, object]:
        def stamp(path: Path) -> object:
            stat = path.stat() if path.exists() else None
            return stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)

        return {name: stamp(self.out / name) or 0 for name in (journal.PATH, Path(overrides.NAME))}
