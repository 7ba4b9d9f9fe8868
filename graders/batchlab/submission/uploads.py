"""One student's upload, and finding the work in it."""

import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from batchlab.model import GraderError
from batchlab.storage import digest
from batchlab.submission import archives
from batchlab.submission.folder import Folder
from batchlab_reference.formats.text import InputError, read_bytes

_COPY_NUMBER = re.compile(r"(.+?)(?:-(\d{1,4})| ?\((\d{1,4})\))(\.\w+)")
_MAX_NESTED_ARCHIVES = 4


@dataclass(frozen=True)
class Upload:
    id: str
    parts: tuple[tuple[str, Path], ...]
    """A folder, an archive, or loose files from the oldest to the newest, each with its name."""
    variant: str
    """Whose variant applies. It differs from the id for a group, or a student's second upload."""
    name: str = ""
    notes: tuple[str, ...] = ()
    afresh: bool = False
    """Whether to replay it even if its replays were kept."""

    def digest(self) -> str:
        return digest(piece for name, path in self.parts for piece in (name, *_identity(path)))


@contextmanager
def opened(upload: Upload, expected: Collection[str]) -> Iterator[tuple[Path, list[str]]]:
    """The folder that holds the work, and notes on how it was found."""
    notes = list(upload.notes)
    for name, path in upload.parts:
        if path.is_symlink():
            raise InputError(name, "the upload is a link, and links are not followed.")
        if not path.exists():
            raise GraderError(f"the upload {name} is not where it was found.")
    if len(upload.parts) == 1 and upload.parts[0][1].is_dir():
        folder = Folder(upload.parts[0][1])
        if all(map(folder.find, expected)):
            yield folder.path, notes
            return
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        files = _gather(upload, expected, Path(temporary), notes)
        root = _root(files, expected, upload, notes)
        files = {name[len(root) :]: data for name, data in files.items() if name.startswith(root)}
        work = Path(temporary, "work")
        for name, data in _restore_names(files, expected, notes).items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_bytes(data)
        yield work, notes


def _identity(path: Path) -> Iterator[bytes | str]:
    try:
        if path.is_symlink():
            yield "link"
        elif path.is_dir():
            folder = Folder(path)
            yield from folder.names
            yield from (piece for pair in folder.contents.items() for piece in pair)
        else:
            yield read_bytes(path, archives.UPLOAD.packed_bytes)
    except (InputError, OSError) as error:
        yield str(error)


def _gather(
    upload: Upload, expected: Collection[str], scratch: Path, notes: list[str]
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    unpacked = 0

    def add_folder(path: Path, prefix: str = "") -> None:
        folder = Folder(path)
        files.update({prefix + name: data for name, data in folder.contents.items()})
        for name in sorted(folder.too_large)[:5]:
            notes.append(f"{name} is too large, and was left out.")

    def add_archive(path: Path, name: str, prefix: str = "") -> None:
        nonlocal unpacked
        unpacked += 1
        (destination := scratch / str(unpacked)).mkdir()
        if left_out := archives.unpack(path, destination, archives.UPLOAD, name):
            names = ", ".join(name[:80] for name in left_out[:5])
            notes.append(f"Links, and paths that lead out of {name}, were left out: {names}")
        add_folder(destination, prefix)

    def has_work() -> bool:
        return any(_proper(name.rpartition("/")[2]).lower() in expected for name in files)

    packed = []
    for name, path in upload.parts:
        if path.is_dir():
            add_folder(path)
        elif archives.SUFFIX.search(name):
            packed.append((name, path))
        else:
            try:
                files[name] = read_bytes(path, archives.UPLOAD.file_bytes, name)
            except InputError as error:
                notes.append(str(error))
    for name, path in reversed(packed):
        if not has_work():
            add_archive(path, name)
    # Platforms wrap what a student sends, which may be an archive itself.
    while not has_work() and unpacked <= _MAX_NESTED_ARCHIVES:
        inner = next(filter(archives.SUFFIX.search, files), None)
        if inner is None:
            break
        (scratch / "inner").write_bytes(files.pop(inner))
        add_archive(scratch / "inner", inner, f"{archives.SUFFIX.sub('', inner)}.unpacked/")
    return files


def _root(
    files: Mapping[str, bytes], expected: Collection[str], upload: Upload, notes: list[str]
) -> str:
    """The folder with the most of the lab's files; among equals, the outermost."""
    places = {
        (name[: name.rfind("/") + 1], proper)
        for name in files
        if (proper := _proper(name.rpartition("/")[2]).lower()) in expected
    }
    counts = Counter(folder for folder, _ in places)
    if not counts:
        held = ", ".join(sorted(files)[:5]) or "nothing"
        cause = f"none of the lab's files is in the upload, which holds {held}."
        raise InputError(upload.id, " ".join([cause, *notes]))
    # Results may be gathered in a subfolder, but the work is where the scripts are.
    scripted = {folder for folder, name in places if name.endswith(".py")}
    best, *others = sorted(counts, key=lambda f: (f not in scripted, -counts[f], f.count("/"), f))
    if rivals := [folder for folder in others if counts[folder] == counts[best]]:
        notes.append(f"{best or 'The top folder'} was graded, but {rivals[0]} holds work too.")
    return best


def _proper(name: str) -> str:
    """The name before Canvas made it static-1.py, or a browser `static (1).py`."""
    numbered = _COPY_NUMBER.fullmatch(name)
    return numbered[1] + numbered[4] if numbered else name


def _restore_names(
    files: dict[str, bytes], expected: Collection[str], notes: list[str]
) -> dict[str, bytes]:
    """Only names that the lab or a script asks for: step-5.py and step-6.py are two files."""
    code = b"\n".join(data for name, data in files.items() if name.endswith((".py", ".sh")))
    latest: dict[str, tuple[int, str]] = {}
    for name in files:
        if "/" not in name and (numbered := _COPY_NUMBER.fullmatch(name)):
            proper, copy = _proper(name), (int(numbered[2] or numbered[3]), name)
            latest[proper] = max(latest.get(proper, copy), copy)
    for proper, (_, name) in latest.items():
        stem, whole = (
            re.escape(part.encode(errors="replace")) for part in (Path(proper).stem, proper)
        )
        asked_for = re.search(rb"\b(import|from) +%s\b|\b%s" % (stem, whole), code)
        if proper.lower() in (*expected, "run.sh") or asked_for:
            if proper in files:
                notes.append(f"{proper} was graded, and {name} was not taken for it.")
            else:
                files[proper] = files.pop(name)
                notes.append(f"{name} was read as {proper}.")
    return files
