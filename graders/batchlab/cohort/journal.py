"""The output folder: results saved as they come, and files that a person may have edited."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import filelock
import msgspec

from batchlab.cohort.grading import Graded
from batchlab.core.storage import PRIVATE, digest, holds, write_atomically
from batchlab.marks.report import as_json
from batchlab_reference.errors import InputError, check_format

FORMAT = 1
STATE = ".batchlab"
PATH = Path(STATE, "journal.jsonl")
UNFINISHED = "grading-unfinished.txt"
"""This lies beside the report from the start of a regrading to its end."""
_EARLIER = "earlier-feedback"
_OURS = re.compile(
    r"\.batchlab|feedback|scorecards|(overview|gradebook|report|junit|changes|overrides)\..*"
    rf"|{UNFINISHED}|{_EARLIER}|\..*\.part"
)


class Journal:
    """It has a line for each result and each output written. The last one holds."""

    def __init__(self, out: Path, lab: str) -> None:
        self.out, self.lab = out, lab
        self.state = out / STATE
        self.results: dict[str, Graded] = {}
        self.keys: dict[str, str] = {}
        """For each result, the digest of all that decided it."""
        self.override_uploads: dict[str, str] = {}
        """The upload of each override that names none."""
        self.set_aside: list[Path] = []
        self._written: dict[str, list[str]] = {}
        self._path = out / PATH

    def load(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as lines:
            for line in lines:
                # A run that was killed may have left half a line.
                with suppress(ValueError, KeyError, TypeError, msgspec.ValidationError):
                    self._take(json.loads(line))

    def save(self, key: str, graded: Graded) -> None:
        self._append(_record(key, graded))

    def save_override_uploads(self, uploads: dict[str, str]) -> None:
        if uploads != self.override_uploads:
            self._append({"bindings": uploads})

    def write(self, name: str, data: bytes) -> None:
        """A file that is not as we left it is kept under another name."""
        path, new = self.out / name, digest([data])
        if holds(path, data):
            if new not in self._written.get(name, []):
                self._append({"file": name, "digests": [new]})
            return
        # Both count as ours until the new one is in place.
        self._append({"file": name, "digests": [new, self._keep_if_edited(name)]})
        write_atomically(path, data, PRIVATE)

    def remove(self, name: str) -> None:
        self._keep_if_edited(name)
        (self.out / name).unlink(missing_ok=True)

    def _keep_if_edited(self, name: str) -> str | None:
        """The digest of the file that was there."""
        path = self.out / name
        now = digest([path.read_bytes()]) if path.is_file() else None
        if now and now not in self._written.get(name, []):
            # Some releases noted no digests of feedback pages, so any of those may be edited.
            unknown = name not in self._written and path.parent != self.out
            (folder := self.out / _EARLIER if unknown else path.parent).mkdir(0o700, exist_ok=True)
            spare = (folder / f"{path.stem}.edited-{n}{path.suffix}" for n in count(1))
            kept = path.rename(
                next(p for p in chain([folder / path.name], spare) if not p.exists())
            )
            if (told := folder if unknown else kept) not in self.set_aside:
                self.set_aside.append(told)
        return now

    def compact(self) -> None:
        files = ({"file": name, "digests": digests} for name, digests in self._written.items())
        results = (_record(self.keys[id], graded) for id, graded in self.results.items())
        uploads = [{"bindings": self.override_uploads}] if self.override_uploads else []
        records = chain(results, files, uploads)
        write_atomically(self._path, b"".join(map(self._line, records)), PRIVATE)

    def _take(self, record: dict[str, Any]) -> None:
        check_format(self.out, record["format"], FORMAT)
        if record["lab"] != self.lab:
            raise InputError(self.out, f"this holds results of {record['lab']}. Choose another.")
        if "file" in record:
            self._written[record["file"]] = record["digests"]
        elif "bindings" in record:
            self.override_uploads = dict(record["bindings"])
        else:
            graded = msgspec.convert(record, Graded)
            self.keys[graded.entry.id], self.results[graded.entry.id] = record["key"], graded

    def _line(self, record: dict[str, Any]) -> bytes:
        # The newline comes first, so that it also ends any half line before it.
        return b"\n" + json.dumps({"format": FORMAT, "lab": self.lab, **record}).encode()

    def _append(self, record: dict[str, Any]) -> None:
        try:
            with self._path.open("ab") as journal:
                journal.write(self._line(record))
        except OSError as error:
            raise InputError(self._path, f"cannot be written ({error.strerror}).") from None
        self._take({"format": FORMAT, "lab": self.lab, **record})


def _record(key: str, graded: Graded) -> dict[str, Any]:
    charts = [vars(chart) for chart in graded.charts]
    plain = {"charts": charts, "replayed": [vars(one) for one in graded.replayed]}
    return {"key": key, **vars(graded), "entry": as_json(graded.entry), **plain}


@contextmanager
def locked(out: Path, seconds: float) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not (out / STATE).exists() or (out / STATE).stat().st_mode & 0o077:
            _make_private(out)
        (out / STATE).mkdir(0o700, exist_ok=True)
        lock = filelock.FileLock(out / STATE / "lock", timeout=seconds, mode=PRIVATE).acquire()
    except filelock.Timeout:
        cause = "another `batchlab grade` or `review` is writing here. Try again when it is done."
        raise InputError(out, cause) from None
    except OSError as error:
        raise InputError(out, f"the folder cannot be written ({error.strerror}).") from None
    with lock:
        yield


def _make_private(out: Path) -> None:
    """A folder that holds other things too may be shared on purpose, so there only ours are."""
    present = list(out.iterdir())
    ours = [path for path in present if _OURS.fullmatch(path.name) and not path.is_symlink()]
    below = (inner for path in ours for inner in path.rglob("*") if not inner.is_symlink())
    for path in (*[out] * (ours == present), *ours, *below):
        # Some file systems have no modes.
        with suppress(OSError):
            path.chmod(path.stat().st_mode & 0o700)


@contextmanager
def open_journal(out: Path, lab: str) -> Iterator[Journal]:
    # `review` holds the lock only for a moment.
    with locked(out, seconds=3):
        (journal := Journal(out, lab)).load()
        yield journal
