"""Copies of the uploads, for a person to look at. By then the originals may be gone."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from batchlab.cohort.grading import expected_files
from batchlab.core.folder import Folder
from batchlab.core.lab import Lab
from batchlab.core.rules import GraderError
from batchlab.core.storage import PRIVATE, files_in, write_atomically
from batchlab.intake.uploads import Upload, opened
from batchlab.marks import queue
from batchlab.marks.report import Report
from batchlab_reference.errors import InputError

MAX_FILE_BYTES = 128 * 1024
MAX_TOTAL_BYTES = 1024 * 1024
MAX_FILES = 100
MAX_OF_A_GROUP = 20
"""A whole class may have copied the reference, and a few of them show that."""
REFERENCE = "reference"

_FOLDER = "work"


class KeptWork(NamedTuple):
    files: dict[str, bytes]
    shortened: list[str]
    """The files that were cut short or left out, for the limits."""


def keep(state: Path, lab: Lab[Any], report: Report, uploads: Mapping[str, Upload]) -> None:
    """`uploads` is by digest. Copies of earlier uploads are removed."""
    folder, items = state / _FOLDER, queue.items(report)
    present = {path.stem: path for path in folder.glob("*.json")}
    for gone in present.keys() - uploads.keys():
        present[gone].unlink()
    for digest in uploads.keys() - present.keys():
        # A broken upload has nothing to show, and its mark says why.
        with suppress(InputError, GraderError, OSError):
            with opened(uploads[digest], expected_files(lab.name)) as (work, _):
                files = Folder(work).contents
            _write(folder / f"{digest}.json", lab, files)
    if any(item.group and item.group.reference for item in items):
        _write(folder / f"{REFERENCE}.json", lab, files_in(lab.solution))


def read(state: Path, digest: str | None) -> KeptWork:
    with suppress(OSError, ValueError, TypeError):
        files, shortened = json.loads((state / _FOLDER / f"{digest}.json").read_bytes())
        return KeptWork({n: files[n].encode(errors="surrogateescape") for n in files}, shortened)
    return KeptWork({}, [])


def _write(path: Path, lab: Lab[Any], files: Mapping[str, bytes]) -> None:
    def rank(name: str) -> tuple[bool, bool, int]:
        return name.lower() not in lab.files, not name.endswith((".py", ".sh")), name.count("/")

    kept: dict[str, str] = {}
    shortened, room = [], MAX_TOTAL_BYTES
    for name in sorted(files.keys() - {lab.input_name}, key=lambda name: (rank(name), name)):
        data = files[name][: min(MAX_FILE_BYTES, room) if len(kept) < MAX_FILES else 0]
        if len(data) < len(files[name]):
            shortened.append(name)
        if data:
            kept[name], room = data.decode(errors="surrogateescape"), room - len(data)
    write_atomically(path, json.dumps([kept, shortened]).encode(), PRIVATE)
