"""A submission's folder, which is only ever read."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from batchlab.core.text import near_miss
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

MAX_RESULT_BYTES = MIB
MAX_FILE_BYTES = 16 * MIB
MAX_TOTAL_BYTES = 32 * MIB
MAX_FILES = 2000

_LITTER = {"__pycache__", "__MACOSX", "node_modules", "Thumbs.db", "desktop.ini"}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.too_large: set[str] = set()
        """What `contents` left out for its size."""

    @cached_property
    def names(self) -> list[str]:
        return sorted(os.listdir(self.path))

    def find(self, name: str) -> str | None:
        return saved_as(name, self.names)

    def read(self, name: str, limit: int | None = MAX_RESULT_BYTES) -> bytes:
        limit = limit or MAX_FILE_BYTES
        saved = self.find(name)
        if saved is None:
            raise InputError(name, f"the file is missing.{self.whereabouts(name)}")
        if (data := self.contents.get(saved)) is not None and len(data) <= limit:
            return data
        if not self._inside(self.path / saved):
            raise InputError(name, "this is a link that leads out of the submission.")
        return read_bytes(self.path / saved, limit, name)

    def text(self, name: str) -> str:
        return decode(self.read(name), name)

    @cached_property
    def contents(self) -> dict[str, bytes]:
        """The files that a replay copies. Where the limits bite, code and top-level files win."""
        names: list[str] = []
        for parent, folders, files in os.walk(self.path):
            folders[:] = sorted(name for name in folders if _is_work(Path(parent, name)))
            prefix = parent[len(str(self.path)) :].replace(os.sep, "/").lstrip("/")
            names += [f"{prefix}/{name}".lstrip("/") for name in sorted(files) if name[:2] != "._"]
            if len(names) > 10 * MAX_FILES:
                break
        names.sort(key=lambda name: (not name.endswith((".py", ".sh")), name.count("/")))
        found, room = {}, MAX_TOTAL_BYTES
        for name in names[:MAX_FILES]:
            if not self._inside(path := self.path / name):
                continue
            try:
                found[name] = read_bytes(path, min(MAX_FILE_BYTES, room), name)
            except InputError:
                # A script that needs the file will say so when it runs.
                if os.path.isfile(path) and os.access(path, os.R_OK):
                    self.too_large.add(name)
                continue
            room -= len(found[name])
        return found

    def _inside(self, path: Path) -> bool:
        return not path.is_symlink() or Path(os.path.realpath(path)).is_relative_to(self.path)

    def whereabouts(self, name: str) -> str:
        for other in self.contents:
            if other.lower().endswith(f"/{name}"):
                return f" There is one at {other}; it belongs at the top of the submission."
        stem, _, suffix = name.partition(".")
        # static.py is no misspelling of static.txt, nor the other way round.
        twins = {f"{stem}.py", f"{stem}.txt"} if suffix in ("py", "txt") else {f"{stem}.py"}
        alike = [saved for saved in self.names if stem[:4] in saved.lower() and saved not in twins]
        close = near_miss(name, alike)
        return f" Is {close!r} meant to be {name}?" if close else ""


def saved_as(name: str, names: Collection[str]) -> str | None:
    """The file's name as saved. Letter case means nothing on Windows and macOS."""
    if name in names:
        return name
    return next((saved for saved in names if saved.lower() == name.lower()), None)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def _is_work(folder: Path) -> bool:
    environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return not (is_litter(folder.name) or environment)
