"""Where the bundled data lives, and how files are written."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
PRIVATE = 0o600
"""The mode of a file that only its owner may read."""

Output = tuple[Path, Callable[[bytes], bool]]
"""A file to be written, and which contents it may replace: those that nobody would miss."""


def check_outputs(
    outputs: Iterable[Output],
    *,
    force: bool | None = False,
    inputs: Iterable[Path | None] = (),
    advice: str = "Choose another name",
) -> None:
    """The one guard against overwriting. `force` is None where the command has no --force."""
    taken, kept = {os.path.realpath(path) for path in inputs if path}, []
    for path, is_replaceable in outputs:
        if (real := os.path.realpath(path)) in taken:
            raise InputError(path, "this file is named twice. Give each output a name of its own.")
        taken.add(real)
        with _writing(path):
            if not path.exists():
                folder = next(one for one in Path(real).parents if one.exists())
                if not folder.is_dir() or not os.access(folder, os.W_OK):
                    raise InputError(path, f"the file cannot be written in {folder}.")
            elif not force and (data := path.read_bytes()) and not is_replaceable(data):
                kept.append(path)
    if kept:
        others = f" and {len(kept) - 1:,} more" * (len(kept) > 1)
        advice += ", or pass --force" * (force is not None)
        cause = f"this would overwrite that file{others}, so nothing was written. {advice}."
        raise InputError(kept[0], cause)


def write_files(
    files: Sequence[tuple[Path, bytes]], *, force: bool = False, mode: int = 0o666
) -> None:
    """Write all the files, or none if that would change one that is there already."""
    check_outputs(((path, data.__eq__) for path, data in files), force=force)
    for path, data in files:
        write_atomically(path, data, mode)


def write_folder(folder: Path, files: Mapping[str, bytes], *, force: bool = False) -> None:
    write_files([(folder / name, data) for name, data in files.items()], force=force)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """A reader sees the old file or the new one, never a part."""
    path = Path(os.path.realpath(path))
    # The name follows from the contents. So the part that a killed run left is taken up by the
    # next, and two writers who share a part write the same bytes into it.
    part = path.with_name(f".{path.name[:50]}.{digest([path.name, data])[:16]}.part")
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
    with _writing(path):
        path.parent.mkdir(0o700 if mode == PRIVATE else 0o777, parents=True, exist_ok=True)
        try:
            with open(os.open(part, flags, mode), "wb") as file:
                file.write(data)
            part.replace(path)
        except OSError:
            part.unlink(missing_ok=True)
            if not holds(path, data):
                raise


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        if path.exists() and not path.is_file():
            raise InputError(path, "this is not a regular file, so it cannot be replaced.")
        yield
    except OSError as error:
        raise InputError(path, f"the file cannot be written ({error.strerror}).") from None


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
