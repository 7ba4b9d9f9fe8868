"""Reading and adding to the manifest of a folder that `sweep` or `probe serving` writes to."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import SoftFileLock, Timeout
from ruamel.yaml import YAML, MappingNode
from ruamel.yaml.error import YAMLError

from batchlab.core.storage import write_atomically
from batchlab.readers.manifest import NAME, Entry, dump, parse
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes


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
    result = dump(wanted)
    # The round trip is slow, so it is only for a file that a person has edited.
    with suppress(InputError, YAMLError):
        if data != dump(old):
            edited = _round_trip(decode(data, name), old, wanted)
            result = edited if parse(edited, name) == wanted else result
    if len(result) > MIB:
        raise InputError(name, "the manifest would pass 1 MiB. Use another folder.")
    write_atomically(path, result)


def _round_trip(text: str, old: Sequence[Entry], wanted: Sequence[Entry]) -> bytes:
    """Nodes are edited rather than values, so that `True` and `16,384` stay as they were typed."""
    lines = text.splitlines()
    # Comments that close the file stay at its end.
    end = 1 + max(n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
    root = YAML().compose("\n".join([*lines[:end], ""]))
    key, runs = _runs(root)
    _, fresh = _runs(YAML().compose(dump(wanted).decode()))
    for position, entry in enumerate(old):
        if entry == wanted[position]:
            fresh.value[position] = runs.value[position]
        else:
            _last(fresh.value[position]).comment = _last(runs.value[position]).comment
    fresh.comment = runs.comment
    root.value[root.value.index((key, runs))] = key, fresh
    writer, out = YAML(), io.StringIO()
    indent = runs.start_mark.column if old else 2
    writer.indent(sequence=indent + 2, offset=indent)
    writer.width = MIB
    writer.serialize(root, out)
    return "".join([out.getvalue(), *(f"{line}\n" for line in lines[end:])]).encode()


def _runs(root: Any) -> Any:
    return next(pair for pair in root.value if pair[0].value.lower() == "runs")


def _last(node: Any) -> Any:
    """The node that holds the comments which follow this one."""
    is_block = isinstance(node, MappingNode) and not node.flow_style
    return _last(node.value[-1][1]) if is_block else node
