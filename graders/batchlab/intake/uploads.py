"""One student's upload, and finding the work in it."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from batchlab.core.folder import Folder, is_junk, left_out_notes, notebook_advice
from batchlab.core.rules import GraderError
from batchlab.core.storage import digest
from batchlab.intake import archives
from batchlab.intake.details import UploadDetails
from batchlab.intake.loose_files import (
    ExpectedFiles,
    Files,
    canonical,
    is_manifest,
    numbered,
    restored,
    under,
)
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, read_bytes

MAX_ARCHIVES = 6

_IN_MEMORY = 64 * MIB
_LEFT_BY_FILE_MANAGERS = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Upload:
    id: str
    parts: tuple[tuple[str, Path], ...]
    """A folder, an archive, or loose files, each with its name. If `dated`, the oldest is first."""
    variant: str
    """Whose variant applies. It differs from the id for a group, or a student's second upload."""
    name: str = ""
    notes: tuple[str, ...] = ()
    afresh: bool = False
    """Whether to replay it even if its replays were kept."""
    dated: bool = False
    """Whether the platform tells which of its loose files came later."""
    other_ids: tuple[str, ...] = ()
    """Those of the student, or of their group, that they may have started with."""
    details: UploadDetails = field(default_factory=UploadDetails, repr=False)
    """It is left out of the repr, by which results are reused."""

    def digest(self) -> str:
        """Overrides store it, so it must be the same in every release."""
        pieces = (piece for name, path in self.parts for piece in (name, *_identity(path)))
        return digest(pieces)[:20]


@contextmanager
def opened(upload: Upload, expected: ExpectedFiles) -> Iterator[tuple[Path, list[str]]]:
    """The folder that holds the work, and notes on how it was found."""
    notes = list(upload.notes)
    for name, path in upload.parts:
        if path.is_symlink():
            raise InputError(name, "the upload is a link, and links are not followed.")
        if not path.exists():
            raise GraderError(f"the upload {name} is not where it was found.")
    if len(upload.parts) == 1 and upload.parts[0][1].is_dir():
        folder = Folder(upload.parts[0][1])
        odd = (numbered(n)[0] != n or archives.SUFFIX.search(n) for n in folder.names)
        if all(map(folder.find, expected.required)) and not any(odd):
            yield folder.path, notes
            return
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        files = _Search(expected, Path(temporary), notes).work_in(upload)
        work = Path(temporary, "work")
        for name, data in restored(files, expected, notes, dated=upload.dated).items():
            if not archives.put(work / name, data):
                notes.append(f"{name[:80]} was left out: its name cannot be used.")
        yield work, notes


def _identity(path: Path) -> Iterator[bytes | str]:
    try:
        if path.is_symlink():
            yield "link"
        elif path.is_dir():
            folder = Folder(path)
            # Opening an upload, or running its scripts, does not make it another.
            yield from (name for name in folder.names if not is_junk(name))
            for name, data in sorted(folder.contents.items()):
                if not name.endswith(_LEFT_BY_FILE_MANAGERS):
                    yield from (name, data)
            yield from folder.left_out
            for name in _large_archives(folder):
                yield from _identity(path / name)
        elif path.is_file() and _IN_MEMORY < path.stat().st_size <= archives.UPLOAD.packed_bytes:
            with path.open("rb") as file:
                yield hashlib.file_digest(file, "sha256").digest()
        else:
            yield read_bytes(path, _IN_MEMORY)
    except (InputError, OSError) as error:
        yield str(error)


class _Search:
    """Platforms wrap what a student sends, which may be archives, loose files, or both."""

    def __init__(self, expected: ExpectedFiles, scratch: Path, notes: list[str]) -> None:
        self.expected, self.scratch, self.notes = expected, scratch, notes
        self.unpacked = 0
        self.faults: list[InputError] = []
        self.left_out: dict[str, str] = {}
        self.large: list[tuple[str, Path | bytes]] = []
        """Archives that were too large to read with their folder, often for an environment."""

    def work_in(self, upload: Upload) -> Files:
        loose, packed = self._parts(upload)
        beside: list[tuple[str, Files]] = []
        work = self._rooted(loose)
        if not work:
            packed += self._archives_in(loose)
        while not work and packed:
            name, source = packed.pop(0)
            inside = self._unpack(name, source)
            if work := self._rooted(inside):
                # Pages are the platform's: the text that was typed beside the upload.
                own = (n for n in loose if not (n.endswith(".html") or archives.SUFFIX.search(n)))
                work = {name: loose[name] for name in own} | work
            else:
                beside.append((name, inside))
                packed += self._archives_in(inside)
        if not work:
            raise self.faults[0] if self.faults else self._nothing(upload, loose, beside)
        packed += [(name, data) for name, data in self._archives_in(work) if "/" not in name]
        for name, inside in beside:
            self._supply(work, name, inside)
        for name, source in packed:
            if self._lacks(work):
                self._supply(work, name, self._unpack(name, source))
        self.notes += [*left_out_notes(self.left_out), *map(str, self.faults)]
        return work

    def _parts(self, upload: Upload) -> tuple[Files, list[tuple[str, Path | bytes]]]:
        """The loose files, and the archives from the newest to the oldest."""
        loose: Files = {}
        packed: list[tuple[str, Path | bytes]] = []
        for name, path in upload.parts:
            if path.is_dir():
                # Moodle may put the student's name before that of one of their own folders.
                prefix = "" if name == path.name else f"{name}/"
                loose |= {prefix + inner: data for inner, data in self._read(path).items()}
            elif archives.SUFFIX.search(name):
                packed.insert(0, (name, path))
            else:
                try:
                    loose[name] = read_bytes(path, archives.UPLOAD.file_bytes, name)
                except InputError as error:
                    self.notes.append(str(error))
        return loose, packed

    def _read(self, path: Path) -> Files:
        folder = Folder(path)
        files = folder.contents
        self.large += [(name, path / name) for name in _large_archives(folder)]
        self.left_out |= folder.left_out
        return files

    def _archives_in(self, files: Files) -> list[tuple[str, Path | bytes]]:
        large, self.large = self.large, []
        return [*((n, data) for n, data in files.items() if archives.SUFFIX.search(n)), *large]

    def _unpack(self, name: str, source: Path | bytes) -> Files:
        self.unpacked += 1
        if self.unpacked > MAX_ARCHIVES:
            if self.unpacked == MAX_ARCHIVES + 1:
                self.notes.append(f"Only {MAX_ARCHIVES} archives are opened, and {name} was not.")
            return {}
        self.left_out.pop(name, None)
        (destination := self.scratch / str(self.unpacked)).mkdir()
        if isinstance(source, bytes):
            (self.scratch / "inner").write_bytes(source)
            source = self.scratch / "inner"
        try:
            left_out = archives.unpack(source, destination, archives.UPLOAD, name)
        except InputError as fault:
            self.faults.append(fault)
            return {}
        if left_out:
            names = ", ".join(name[:80] for name in left_out[:5])
            self.notes.append(f"Links, and paths that lead out of {name}, were left out: {names}")
        return self._read(destination)

    def _rooted(self, files: Files) -> Files:
        """The folder with the most of the lab's files; among equals, the outermost."""
        places = {
            (path[: path.rfind("/") + 1], canonical(path))
            for path in files
            if self.expected.is_expected(path)
        }
        counts = Counter(folder for folder, _ in places)
        if not counts:
            return {}
        # Results may be gathered in a subfolder, but the work is where the scripts are.
        coded = {folder for folder, name in places if name.endswith(".py")}
        best, *others = sorted(counts, key=lambda f: (f not in coded, -counts[f], f.count("/"), f))
        if rivals := [folder for folder in others if counts[folder] == counts[best]]:
            chosen = best or "The top folder"
            self.notes.append(f"{chosen} was graded, but {rivals[0]} holds work too.")
        return under(best, files)

    def _lacks(self, work: Files) -> bool:
        return not self.expected.names <= _top(work) or self._lacks_sweep(work)

    def _lacks_sweep(self, work: Files) -> bool:
        return sum(map(is_manifest, work)) < len(self.expected.sweeps)

    def _supply(self, work: Files, name: str, inside: Files) -> None:
        """An archive beside the work gives what the work lacks, and replaces nothing."""
        if any(map(self.expected.is_expected, inside)):
            # Beside a whole folder of work, another copy is a backup.
            if _top(work) >= {*self.expected.required} and any("/" in path for path in work):
                return
            offered = self._rooted(inside)
        else:
            offered = {p.rpartition("/")[2]: inside[p] for p in inside if self._is_usual(p)}
            offered |= self._sweeps_in(name, inside) if self._lacks_sweep(work) else {}
        present = _top(work)
        taken = {p: data for p, data in offered.items() if _head(p) not in present}
        if taken:
            work |= taken
            heads = sorted({"".join(path.partition("/")[:2]) for path in taken})
            self.notes.append(f"Taken from {name}: {', '.join(heads[:10])}")

    def _is_usual(self, path: str) -> bool:
        return canonical(path) in self.expected.names

    def _sweeps_in(self, name: str, inside: Files) -> Files:
        stem = archives.SUFFIX.sub("", canonical(name))
        found: Files = {}
        for path in [path for path in inside if is_manifest(path)][: len(self.expected.sweeps)]:
            folder = path[: path.rfind("/") + 1]
            target = folder[:-1].rpartition("/")[2] or stem or "results"
            found |= {f"{target}/{inner}": data for inner, data in under(folder, inside).items()}
        return found

    def _nothing(self, upload: Upload, loose: Files, beside: list[tuple[str, Files]]) -> InputError:
        names = sorted({*loose, *(path for _, inside in beside for path in inside)})
        held = ", ".join(names[:5]) or "nothing"
        cause = f"none of the lab's files is in the upload, which holds {held}."
        said = [cause, notebook_advice(names), *self.notes, *left_out_notes(self.left_out)]
        return InputError(upload.id, " ".join(filter(None, said)))


def _large_archives(folder: Folder) -> list[str]:
    """Those that `contents` left out. A link among them might lead anywhere."""
    names = filter(archives.SUFFIX.search, folder.left_out)
    paths = {name: folder.path / name for name in islice(names, MAX_ARCHIVES)}
    return [name for name, path in paths.items() if path.is_file() and not path.is_symlink()]


def _head(path: str) -> str:
    return canonical(path.partition("/")[0])


def _top(files: Files) -> set[str]:
    return set(map(_head, files))
