"""A term in which things go wrong, and the marks that are true in it. This knows no batchlab."""

import shutil
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

from support import lay_out, zipped
from terms import repository, work

LAB = "accidents"
SOLUTION = "".join(f"total_{n} = {n} * 2\n" for n in range(12))
CALM = ("ada", "bo")
"""Nothing ever happens to these."""
OTHERS, GROUP = ("cy", "di", "ed"), ("flo", "gus")
DUE, DAY = datetime(2021, 2, 1, 12, tzinfo=UTC), timedelta(days=1)
RUNNING = 100_000
"""The days of an extension that has not ended."""
HISTORIES = ("plain", "late merge", "shallow", "other branch", "idle commit", "backdated")


@dataclass(eq=False)
class Upload:
    name: str
    owners: tuple[str, ...]
    right: tuple[int, ...] = (1, 2, 3)
    days_late: int = 0
    salt: int = 0
    """Without it, two students may have the same files."""
    is_copy: bool = False
    is_unverified: bool = False
    history: str = "plain"
    suffix: str = ""
    has_time: bool = False
    """Whether the instructor has given its time."""
    time_chosen_as: tuple[str, ...] = ()
    """Its ids when that was done in the review."""
    seen_as: set[str] = field(default_factory=set)
    """The names under which it was graded."""

    @property
    def time(self):
        return DUE + self.days_late * DAY - timedelta(hours=1)

    @property
    def files(self):
        files = work(self.right) | {"mine.py": SOLUTION * self.is_copy + f"salt = {self.salt}\n"}
        return files | {"guess.txt": "yes"} if self.is_unverified else files

    @property
    def commits(self):
        files, time, readme = self.files, self.time, {"README.md": "Read me"}
        start, later = (DUE - 9 * DAY, readme), time + DAY
        half = {"one.txt": files["one.txt"]}
        rest = {name: text for name, text in files.items() if name not in half}
        halves = [(time - timedelta(minutes=5), half, "mate", 1), (time, rest, "main", 1)]
        return {
            "plain": [start, (time, files)],
            "late merge": [start, *halves, (later, files, "main", 3, 2)],
            "shallow": [(time, files), (later, files | readme)],
            "other branch": [start, (time, files, "dev", 1)],
            "idle commit": [(time, files), (later, files | readme)],
            "backdated": [start, (DUE - DAY, files)],
        }[self.history]


class Decided(NamedTuple):
    upload: Upload
    points: float | None
    out_of: float | None
    place: tuple[str, str]
    """The id and the upload's name at the time."""


class Truth(NamedTuple):
    score: float
    waits_for: set[str]
    """The facts that nobody has shown, as the report names them."""
    may_wait: bool
    """Whether it is as good to hold the mark back as to give this score."""


class Term:
    def __init__(self, folder, chance):
        self.folder, self.chance, self.story, self.salts = folder, chance, [], count(1)
        self.is_git, self.trusts_dates = chance.random() < 0.4, chance.random() < 0.6
        self.has_deadline, self.has_roster = chance.random() < 0.8, chance.random() < 0.5
        self.points, self.extensions = {1: 50, 2: 30, 3: 20}, {}
        self.uploads, self.decisions, self.timed = [], {}, set()
        self.untraceable = set()
        """Those who have both a new name and new files, so that nothing leads to their past."""
        self._write_course()
        self._add(Upload("ada", ("ada",), salt=next(self.salts)))
        self._add(Upload("bo-gh", ("bo",), (1, 3), salt=next(self.salts)))
        for owners in (*zip(OTHERS), GROUP):
            if chance.random() < 0.8:
                self._add(self._drawn(self._a_name(owners), owners, salt=chance.random() < 0.7))

    def go_wrong(self):
        accidents = [self.hand_in, self.hand_in, self.rename, self.rename, self.hand_in_twice]
        accidents += [self.withdraw, self.add_roster, self.extend, self.change_rubric, self.intrude]
        self.chance.choice(accidents)()

    def hand_in(self):
        owners = self.chance.choice((*zip(OTHERS), GROUP))
        old = next((one for one in self.uploads if one.owners == owners), None)
        new = self._drawn(old.name if old else self._a_name(owners), owners)
        if old:
            self._remove(old)
            new.suffix = old.suffix
        if not old or old.name not in old.seen_as:
            self.untraceable |= set(owners)
        self._add(new)

    def hand_in_twice(self):
        if (old := self._any()) and not self._namesakes(old.name)[1:] and not old.suffix:
            new = self._drawn(old.name, old.owners)
            new.suffix = ".git" if self.is_git else ".zip"
            self._add(new)

    def withdraw(self):
        if old := self._any():
            self._remove(old)
            self.untraceable |= set(old.owners)

    def intrude(self):
        if not any(one.owners == ("visitor",) for one in self.uploads):
            self._add(self._drawn("visitor", ("visitor",)))

    def rename(self):
        if (one := self._any()) and not self._namesakes(name := self._a_name(one.owners)):
            self.story.append(f"{one.name}{one.suffix} is renamed to {name}")
            if not one.seen_as or self._namesakes(one.name)[1:]:
                self.untraceable |= set(one.owners)
            old, one.name = self._path(one), name
            old.rename(self._path(one))

    def add_roster(self):
        self.has_roster = True
        self._write_course()

    def extend(self):
        self.extensions[self.chance.choice(OTHERS + GROUP)] = self.chance.choice((1, 2, RUNNING))
        self._write_course()

    def change_rubric(self):
        self.points[self.chance.randint(1, 3)] = self.chance.choice((20, 25, 40))
        self._write_course()

    def table_of_times(self):
        """For some of the uploads that have none. It is empty if there is nothing to give."""
        rows = ""
        for one in self.uploads if self.has_deadline else ():
            is_wanted = one.owners[0] in CALM or self.chance.random() < 0.7
            if is_wanted and not one.has_time and not self.has_rivals(one):
                one.has_time = True
                self.timed |= set(one.owners)
                rows += f"{self.ids(one)[0]},{one.time.isoformat()}\n"
        self.story.append(f"times: {rows!r}")
        return rows and f"id,time\n{rows}"

    def choose_time(self, upload):
        self.story.append(f"the time of {upload.name} is chosen")
        upload.has_time, upload.time_chosen_as = True, self.ids(upload)
        self.timed |= set(upload.owners)

    def note_grading(self):
        for one in self.uploads:
            one.seen_as.add(one.name)

    def decide(self, upload, id, key, points, out_of):
        self.story.append(f"{id}: {key} is decided as {points} of {out_of}")
        for student in self._students(upload, id):
            self.decisions[student, key] = Decided(upload, points, out_of, (id, upload.name))

    def fits(self, upload):
        return self.has_roster and not upload.name.endswith(("typo", "visitor"))

    def ids(self, upload):
        return upload.owners if self.fits(upload) else (upload.name,)

    def has_rivals(self, upload):
        return sum(self.ids(one) == self.ids(upload) for one in self.uploads) > 1

    def is_alone(self, upload):
        return sum(one.owners == upload.owners for one in self.uploads) == 1

    def marks(self):
        return {id: self._truth(one, id) for one in self.uploads for id in self.ids(one)}

    def zeros(self):
        """For each student with no upload, whether the term's total may count that as 0."""
        has_strays, marks = not all(map(self.fits, self.uploads)), self.marks()
        teams = (*zip(OTHERS), GROUP) if self.has_roster else ()
        return {
            id: not has_strays and not (self.has_deadline and self._extension(team) == RUNNING)
            for team in teams
            for id in team
            if id not in marks
        }

    def was_given_points(self, id):
        return any(who == id and one.points is not None for (who, _), one in self.decisions.items())

    def _truth(self, upload, id):
        student, out_of = self._students(upload, id)[0], sum(self.points.values())
        made = {key: one for (who, key), one in self.decisions.items() if who == student}
        standing = {
            key: one.points
            for key, one in made.items()
            if one.upload is upload and one.out_of in (None, self.points.get(key))
        }
        earned = {n: worth * (n in upload.right) for n, worth in self.points.items()}
        score = standing.get("score", sum(standing.get(n, earned[n]) for n in earned))
        score = min(max(score + standing.get("adjust", 0), 0), out_of)

        is_dated = self.is_git and self.trusts_dates
        is_believed = is_dated and upload.history == "backdated" and not upload.has_time
        # Without a roster, an extension belongs to the upload that has the student's id, if any.
        others = [] if self.has_roster else [one.name for one in self.uploads if one is not upload]
        extension = self._extension(set(upload.owners).difference(others))
        days = upload.days_late * (not is_believed) - extension
        is_late = self.has_deadline and days > 0
        if is_late and "late" not in standing:
            score = max(0, score - out_of * days / 10)

        lapsed = made.keys() - standing.keys() - {"copy"} - ({"late"} if not is_late else set())
        lapsed -= self.points.keys() if "score" in standing else set()
        is_open = "score" not in standing
        unshown = {
            "owner": (self.has_roster and not self.fits(upload))
            or (upload.is_copy and is_open and "copy" not in standing),
            "work": self.has_rivals(upload),
            "time": self.has_deadline and not (upload.has_time or is_dated or "late" in standing),
            "evidence": upload.is_unverified and 3 in upload.right and is_open and 3 not in made,
            "current": lapsed and student not in self.untraceable,
        }
        doubts = [
            any(one.place != (id, upload.name) for one in made.values()),
            # A time may pick another commit, and a decision is made for one.
            lapsed
            or (self.is_git and "late" in made)
            or (made and upload.history == "idle commit"),
            upload.history == "shallow",
            upload.time_chosen_as not in ((), self.ids(upload)),
            # A time was given for other work, or an extension may be meant for this upload.
            student in self.timed and not upload.has_time,
            not self.has_roster and self.extensions and upload.days_late,
            not upload.salt and len(upload.seen_as) > 1,
        ]
        return Truth(score, {fact for fact, is_so in unshown.items() if is_so}, any(doubts))

    def _students(self, upload, id):
        return (id,) if self.fits(upload) else upload.owners

    def _extension(self, owners):
        return max((self.extensions.get(id, 0) for id in owners), default=0)

    def _any(self):
        return self.chance.choice([u for u in self.uploads if u.owners[0] not in CALM] or [None])

    def _namesakes(self, name):
        return [one for one in self.uploads if one.name == name]

    def _a_name(self, owners):
        if owners == ("visitor",):
            return "visitor"
        names = ("Team A", "team-a") if owners == GROUP else (owners[0], f"{owners[0]}-gh")
        return self.chance.choice((*names, *names, f"{owners[0]}-typo"))

    def _drawn(self, name, owners, salt=True):
        chance = self.chance
        upload = Upload(name, owners, days_late=chance.choice((0, 0, 1, 2, 3)))
        if salt:
            upload.salt = next(self.salts)
            upload.right = tuple(n for n in self.points if chance.random() < 0.7)
            upload.is_copy, upload.is_unverified = chance.random() < 0.15, chance.random() < 0.2
        upload.history = chance.choice(HISTORIES) if self.is_git else "plain"
        return upload

    def _path(self, upload):
        return self.folder / "up" / f"{upload.name}{upload.suffix}"

    def _add(self, upload):
        self.story.append(f"handed in: {upload}")
        self.uploads.append(upload)
        path = self._path(upload)
        if self.is_git:
            repository(path, upload.commits, bare=bool(upload.suffix))
            if upload.history == "shallow":
                own = path if upload.suffix else path / ".git"
                shutil.copy(own / "refs/heads/main", own / "shallow")
        elif upload.suffix:
            lay_out(path.parent, {path.name: zipped(upload.files)})
        else:
            lay_out(path, upload.files)

    def _remove(self, upload):
        self.story.append(f"removed: {upload.name}{upload.suffix}")
        self.uploads.remove(upload)
        shutil.rmtree(path) if (path := self._path(upload)).is_dir() else path.unlink()

    def _write_course(self):
        settings = f"format: 1\nname: Serving\ntrust_commit_dates: {self.trusts_dates}\n"
        if self.has_deadline:
            settings += f"labs: {{{LAB}: {{due: {DUE}, late: {{percent_per_day: 10}}}}}}\n"
            dates = (f"{id}: {{{LAB}: {DUE + n * DAY}}}" for id, n in self.extensions.items())
            settings += f"extensions: {{{', '.join(dates)}}}\n"
        files = {"course.yaml": settings, "secret.txt": "the secret", f"{LAB}/workload.json": "7"}
        files[f"{LAB}/rubric.yaml"] = f"format: 1\nlab: {LAB}\npoints: {self.points}\n"
        if self.has_roster:
            rows = (f"{id},{id}-gh,{'Team A' * (id in GROUP)}\n" for id in CALM + OTHERS + GROUP)
            files["roster.csv"] = f"id,github,group\n{''.join(rows)}"
        self.story.append(f"course: {settings!r} {self.points}, roster: {self.has_roster}")
        lay_out(self.folder / "course", files)
