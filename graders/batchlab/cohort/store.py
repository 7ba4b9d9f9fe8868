"""The output folder: results saved as they come, and files that a person may have edited."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from batchlab.cohort.plan import Graded
from batchlab.core.storage import digest, holds, write_atomically
from batchlab_reference.errors import InputError, check_format

FORMAT = 1
STATE = ".batchlab"


class Store:
    """The journal has a line for each result and each output written. The last one holds."""

    def __init__(self, out: Path, lab: str) -> None:
        self.out, self.lab = out, lab
        self.state = out / STATE
        self.results: dict[str, dict[str, Any]] = {}
        self.set_aside: list[Path] = []
        self._written: dict[str, list[str]] = {}
        self._journal = self.state / "journal.jsonl"

    def load(self) -> None:
        if not self._journal.exists():
            return
        with self._journal.open("rb") as lines:
            for line in lines:
                # A run that was killed may have left half a line.
                with suppress(ValueError, KeyError, TypeError):
                    self._take(json.loads(line))

    def save(self, key: str, graded: Graded) -> None:
        self._append({"key": key, **graded})

    def write(self, name: str, data: bytes, *, precious: bool = False) -> None:
        """A `precious` file is one that people edit. If it is not as we left it, it is kept."""
        path = self.out / name
        if holds(path, data):
            return
        if precious:
            now = digest([path.read_bytes()]) if path.is_file() else None
            if now and now not in self._written.get(name, []):
                spare = (path.with_stem(f"{path.stem}.edited-{n}") for n in count(1))
                self.set_aside.append(path.rename(next(p for p in spare if not p.exists())))
            # Both count as ours until the new one is in place.
            self._append({"file": name, "digests": [digest([data]), now]})
        write_atomically(path, data)

    def compact(self) -> None:
        files = ({"file": name, "digests": digests} for name, digests in self._written.items())
        write_atomically(self._journal, b"".join(map(self._line, (*self.results.values(), *files))))

    def _take(self, record: dict[str, Any]) -> None:
        check_format(self.out, record["format"], FORMAT)
        if record["lab"] != self.lab:
            raise InputError(self.out, f"this holds results of {record['lab']}. Choose another.")
        if "file" in record:
            self._written[record["file"]] = record["digests"]
        else:
            self.results[record["entry"]["id"]] = record

    def _line(self, record: dict[str, Any]) -> bytes:
        # The newline comes first, so that it also ends any half line before it.
        return b"\n" + json.dumps({"format": FORMAT, "lab": self.lab, **record}).encode()

    def _append(self, record: dict[str, Any]) -> None:
        try:
            with self._journal.open("ab") as journal:
                journal.write(self._line(record))
        except OSError as error:
            raise InputError(self._journal, f"cannot be written ({error.strerror}).") from None
        self._take({"format": FORMAT, "lab": self.lab, **record})


@contextmanager
def opened_store(out: Path, lab: str) -> Iterator[Store]:
    store = Store(out, lab)
    try:
        store.state.mkdir(parents=True, exist_ok=True)
        lock = os.open(store.state / "lock", os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise InputError(out, f"the folder cannot be written ({error.strerror}).") from None
    try:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise InputError(out, "another `batchlab grade` is writing here.") from None
        store.load()
        yield store
    finally:
        os.close(lock)
