"""Reading and adding to the manifest of a folder that `sweep` or `probe serving` writes to."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import SoftFileLock, Timeout

from batchlab.core.storage import write_atomically
from batchlab.readers.manifest import NAME, Entry, dump, parse, stored
from batchlab.readers.plain_yaml import Place, YamlLimits
from batchlab.readers.yaml_writer import edited
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes, unpasted


def read(folder: Path) -> tuple[Entry, ...]:
    """The entries of a folder's manifest, or none if it has none yet."""
    if folder.exists() and not folder.is_dir():
        raise InputError(folder, "this is not a folder.")
    return parse(_contents(folder / NAME), str(folder / NAME))


def add(folder: Path, *entries: Entry, wait_s: float = 60) -> None:
    """Add each entry, or replace that of the same file and run. Comments on the others are kept."""
    lock = folder / f".{NAME}.lock"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # A soft lock is removed after use, and works between users and on network file systems.
        with SoftFileLock(lock, timeout=wait_s):
            _add(folder / NAME, entries)
    except Timeout:
        raise InputError(
            lock, "another command holds this lock. If none runs, delete it."
        ) from None
    except OSError as error:
        raise InputError(folder, f"the folder cannot be written ({error.strerror}).") from None


def _contents(path: Path) -> bytes:
    data = read_bytes(path, MIB) if os.path.lexists(path) else b""
    return data if data.strip() else dump([])


def _add(path: Path, entries: Sequence[Entry]) -> None:
    data, name = _contents(path), str(path)
    old, new = parse(data, name), parse(dump(entries), name)
    wanted = tuple({one.identity: one for one in (*old, *new)}.values())
    if wanted == old:
        return
    changes: dict[Place, Any] = {
        ("runs", n): stored(entry) for n, entry in enumerate(wanted) if (entry,) != old[n : n + 1]
    }
    result = edited(unpasted(decode(data, name)), name, YamlLimits(), changes).encode()
    if len(result) > MIB or parse(result, name) != wanted:
        cause = "the runs cannot be added, because of the file's layout or its size."
        raise InputError(name, f"{cause} Use another folder.")
    write_atomically(path, result)
