"""Where the bundled data lives, and how files are written."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from batchlab_reference.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries checks/ and fixtures/ inside the package; a checkout has them at its top.
IS_CHECKOUT = not (PACKAGE / "_suite").is_dir()
SUITE = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE / "_suite"
CHECKS = SUITE / "checks"
FIXTURES = SUITE / "fixtures"
SEALED = "checks/sealed.json"
"""In a candidate's folder, this marks an exam."""


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """A reader sees the old file or the new one, never a part."""
    try:
        path = Path(os.path.realpath(path))
        if path.exists() and not path.is_file():
            raise InputError(path, "this is not a regular file, so it cannot be replaced.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(path, f"the file cannot be written ({error.strerror}).") from None


def write_folder(folder: Path, files: Mapping[str, bytes], *, replace: bool = False) -> None:
    """Write all the files, or none if that would change one that is there already."""
    clashes = [
        name
        for name, data in files.items()
        if os.path.lexists(folder / name) and not holds(folder / name, data)
    ]
    if clashes and not replace:
        raise InputError(
            folder,
            f"this would overwrite {', '.join(clashes)}, so nothing was written. "
            "Choose another folder, or pass --force.",
        )
    for name, data in files.items():
        write_atomically(folder / name, data)


def write_files(files: Sequence[tuple[Path, bytes]], *, replace: bool = False) -> None:
    """As `write_folder` does, for files that may be anywhere."""
    named: set[str] = set()
    for path, data in files:
        if (real := os.path.realpath(path)) in named:
            raise InputError(path, "two outputs would have this name, so nothing was written.")
        named.add(real)
        if not replace and os.path.lexists(path) and not holds(path, data):
            cause = "this would overwrite it, so nothing was written."
            raise InputError(path, f"{cause} Choose another name, or pass --force.")
    for path, data in files:
        write_atomically(path, data)


def holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def files_in(folder: Path) -> dict[str, bytes]:
    """The files at the top of one of our own folders."""
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*")) if path.is_file()}


def digest(parts: Iterable[bytes | str]) -> str:
    """Of a sequence, so that no two different sequences run together."""
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode(errors="backslashreplace")
        total.update(b"%d:" % len(data) + data)
    return total.hexdigest()


def source_digest(*folders: Path) -> str:
    """Changes with any change to the code or the questions, also between releases."""
    return digest(
        path.read_bytes()
        for folder in folders
        for path in sorted([*folder.rglob("*.py"), *folder.rglob("questions.yaml")])
        if "_suite" not in path.relative_to(folder).parts
    )
