"""`manifest.yaml`: the settings and seed behind each result of a sweep, which results omit."""

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from batchlab.readers import yaml_writer
from batchlab.readers.documents import parse_document
from batchlab_reference.errors import InputError
from batchlab_reference.formats.numbers import cell_number

NAME = "manifest.yaml"
FORMAT = 1

Scalar = str | int | float | bool | None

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

    @property
    def identity(self) -> tuple[str, int]:
        return self.file, self.run or 1


def setting_name(key: str) -> str:
    return key.lstrip("-").replace("-", "_").lower()


def parse(data: bytes, name: str) -> tuple[Entry, ...]:
    entries: dict[tuple[str, int], Entry] = {}
    for position, values in enumerate(parse_document(data, name, "manifest")["runs"] or (), 1):
        try:
            entry = _entry(values)
        except ValueError as error:
            raise InputError(name, f"entry {position} ({values['file'][:80]}): {error}") from None
        if entries.setdefault(entry.identity, entry) is not entry:
            hint = "If it holds several runs, give each entry its own `run:`."
            raise InputError(name, f"{entry.file} is listed twice. {hint}")
    return tuple(entries.values())


def dump(entries: Sequence[Entry]) -> bytes:
    return f"format: {FORMAT}\nruns:\n{yaml_writer.dump([*map(stored, entries)], 2)}".encode()


def stored(entry: Entry) -> dict[str, Any]:
    keys = ("file", "run", "seed", "rate", "concurrency", "source", "clock_mhz")
    values = {key: value for key in keys if (value := getattr(entry, key)) is not None}
    values |= {"rate": "inf"} if entry.rate == math.inf else {}
    return values | ({"settings": dict(entry.settings)} if entry.settings else {})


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
    if re.search("[,_]", value) and (number := cell_number(value, whole=True)).is_integer():
        return int(number)
    return _WORDS.get(value.lower(), value)
