"""`manifest.yaml`: the settings and seed behind each result of a sweep, which results omit."""

import json
import math
import os
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

import yaml

from batchlab.core.storage import write_atomically
from batchlab.readers.documents import parse_document
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

NAME = "manifest.yaml"
FORMAT = 1

Scalar = str | int | float | bool | None

_HEAD = f"format: {FORMAT}\nruns:\n"
_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Entry:
    """One run. It has a rate, a concurrency, or both, as vLLM's benchmark may."""

    file: str
    seed: int
    rate: float | None = None
    concurrency: int | None = None
    settings: Mapping[str, Scalar] = field(default_factory=dict, hash=False)
    """Keys come out in lower case, with underscores: `--max-num-seqs` is `max_num_seqs`."""
    source: str = "other"
    clock_mhz: float | None = None
    run: int | None = None
    """Which of several runs in the file, from 1."""

    def __post_init__(self) -> None:
        settings = {setting_name(key): value for key, value in self.settings.items()}
        object.__setattr__(self, "settings", MappingProxyType(settings))


def setting_name(key: str) -> str:
    return key.lstrip("-").replace("-", "_").lower()


def parse(data: bytes, name: str) -> tuple[Entry, ...]:
    entries: dict[tuple[str, int], Entry] = {}
    for position, values in enumerate(parse_document(data, name, "manifest")["runs"] or (), 1):
        try:
            entry = _entry(values)
        except ValueError as error:
            raise InputError(name, f"entry {position} ({values['file'][:80]}): {error}") from None
        if entries.setdefault(_identity(entry), entry) is not entry:
            hint = "If it holds several runs, give each entry its own `run:`."
            raise InputError(name, f"{entry.file} is listed twice. {hint}")
    return tuple(entries.values())


def read(folder: Path) -> tuple[Entry, ...]:
    """The entries of a folder's manifest, or none if it has none yet."""
    return parse(_present(folder / NAME), str(folder / NAME))


def add(folder: Path, entry: Entry, *more: Entry) -> None:
    """Add each entry, or replace that of the same file and run. Comments on the others are kept."""
    path = folder / NAME
    name, new = str(path), parse(dump([entry, *more]), str(path))
    with _locked(folder):
        data = _present(path)
        old = parse(data, name)
        wanted = tuple({_identity(one): one for one in (*old, *new)}.values())
        if wanted == old:
            return
        with suppress(InputError, yaml.YAMLError):
            edited = _edited(decode(data, name), old, wanted)
            if parse(edited, name) == wanted:
                write_atomically(path, edited)
                return
        # The list is in a style that cannot be edited line by line.
        if len(data := dump(wanted)) > MIB:
            raise InputError(name, "the manifest would pass 1 MiB. Use another folder.")
        write_atomically(path, data)


def dump(entries: Sequence[Entry]) -> bytes:
    return (_HEAD + "".join(_lines(entry, "  ") for entry in entries)).encode()


def _identity(entry: Entry) -> tuple[str, int]:
    return entry.file, entry.run or 1


def _entry(values: dict[str, Any]) -> Entry:
    file = posixpath.normpath(values["file"].replace("\\", "/"))
    if re.match(r"/|[A-Za-z]:|\.\.?(/|$)", file) or not file.isprintable():
        raise ValueError("file must name a file in the manifest's folder, or below it.")
    rate = values.get("rate")
    if isinstance(rate, str) and rate.lower().lstrip("+.") not in ("inf", "infinity"):
        raise ValueError(f"rate is {rate[:40]!r}. Give requests a second, like 0.5, or inf.")
    if rate is None and values.get("concurrency") is None:
        raise ValueError("give its rate or its concurrency.")
    settings: dict[str, Scalar] = {}
    for key, value in (values.get("settings") or {}).items():
        # In braces, YAML reads `budget: 16,384` as `budget: 16` and a key `384`.
        if value is None and (key.isdecimal() or re.search("[:= ]", key)):
            raise ValueError(f"write settings as `name: 16384`. {key[:40]!r} is no name.")
        if setting_name(key) in settings:
            raise ValueError(f"{setting_name(key)} is given twice. Keep one.")
        settings[setting_name(key)] = _setting(value)
    rate = math.inf if isinstance(rate, str) else rate and float(rate)
    values.update(file=file, rate=rate, settings=settings)
    return Entry(**values)


def _setting(value: Scalar) -> Scalar:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[1-9]\d{0,2}([,_]\d{3}){1,4}", value):
        return int(re.sub("[,_]", "", value))
    return _WORDS.get(value.lower(), value)


def _present(path: Path) -> bytes:
    data = read_bytes(path, MIB) if os.path.lexists(path) else b""
    return data if data.strip() else _HEAD.encode()


def _edited(text: str, old: Sequence[Entry], wanted: Sequence[Entry]) -> bytes:
    """The text with only the lines of changed entries rewritten, and new ones after the last."""
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    root: Any = yaml.compose(text, yaml.SafeLoader)
    runs = next(value for key, value in root.value if key.value.lower() == "runs")
    items = runs.value if old else []
    indent = " " * runs.start_mark.column if old else "  "
    end = _end(items[-1]) if old else len(lines)
    lines[end:end] = [_lines(entry, indent) for entry in wanted[len(old) :]]
    for item, before, after in reversed(list(zip(items, old, wanted, strict=False))):
        if before != after:
            lines[item.start_mark.line : _end(item)] = [_lines(after, indent)]
    return "".join(lines).encode()


def _end(node: yaml.Node) -> int:
    """The line after the node. A block's own end mark lies past the comments that follow it."""
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        return _end(node.value[-1][1])
    return int(node.end_mark.line) + 1


def _lines(entry: Entry, indent: str) -> str:
    keys = ("file", "run", "seed", "rate", "concurrency", "source", "clock_mhz")
    lines = [f"{key}: {_text(value)}" for key in keys if (value := getattr(entry, key)) is not None]
    if entry.settings:
        pairs = (f"{_text(key)}: {_text(value)}" for key, value in entry.settings.items())
        lines.append(f"settings: {{{', '.join(pairs)}}}")
    return f"{indent}- " + f"\n{indent}  ".join(lines) + "\n"


def _text(value: Scalar) -> str:
    if isinstance(value, str) and re.fullmatch(r"(?i)(?!null$)[a-z][\w.-]*", value):
        return value
    return "inf" if value == math.inf else json.dumps(value, ensure_ascii=False)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that two commands that write to one folder lose none of each other's entries."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(folder, f"the folder cannot be written ({error.strerror}).") from None
    try:
        # Some network file systems have no locks.
        with suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
