"""The output folder: results saved as they come, and files that a person may have edited."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import filelock
import msgspec

from batchlab.cohort.grading import Graded
from batchlab.core.storage import digest, holds, write_atomically
from batchlab.marks.report import as_json
from batchlab_reference.errors import InputError, check_format

FORMAT = 1
STATE = ".batchlab"
PATH = Path(STATE, "journal.jsonl")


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

    def write(self, name: str, data: bytes, *, keep_edits: bool = False) -> None:
        """With `keep_edits`, a file that is not as we left it is kept under another name."""
        path = self.out / name
        if holds(path, data):
            return
        if keep_edits:
            now = digest([path.read_bytes()]) if path.is_file() else None
            if now and now not in self._written.get(name, []):
                spare = (path.with_stem(f"{path.stem}.edited-{n}") for n in count(1))
                self.set_aside.append(path.rename(next(p for p in spare if not p.exists())))
            # Both count as ours until the new one is in place.
            self._append({"file": name, "digests": [digest([data]), now]})
        write_atomically(path, data)

    def compact(self) -> None:
        files = ({"file": name, "digests": digests} for name, digests in self._written.items())
        results = (_record(self.keys[id], graded) for id, graded in self.results.items())
        uploads = [{"bindings": self.override_uploads}] if self.override_uploads else []
        records = chain(results, files, uploads)
        write_atomically(self._path, b"".join(map(self._line, records)))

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
        (out / STATE).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(out / STATE / "lock", timeout=seconds).acquire()
    except filelock.Timeout:
        cause = "another `batchlab grade` or `review` is writing here. Try again when it is done."
        raise InputError(out, cause) from None
    except OSError as error:
        raise InputError(out, f"the folder cannot be written ({error.strerror}).") from None
    with lock:
        yield


@contextmanager
def open_journal(out: Path, lab: str) -> Iterator[Journal]:
    # `review` holds the lock only for a moment.
    with locked(out, seconds=3):
        (journal := Journal(out, lab)).load()
        yield journal
