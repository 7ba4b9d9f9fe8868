"""Files of `key=value` pairs, among any comments and log lines."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from batchlab.core.text import near_miss
from batchlab.readers.numbers import (
    Kind,
    NotANumber,
    Number,
    NumberError,
    decimal_mark,
    parse_number,
)
from batchlab_reference.errors import InputError

Fields = Mapping[str, Kind]
Values = dict[str, Number]

_COMMENT = re.compile(r"#.*|(?:^|\s)//.*")
_SEPARATOR = r"[\"'`*]{0,2}[^\S\n]{0,80}[=:\uff1a\uff1d]"
_ANY_KEY = re.compile(rf"(?<![\w-])([^\W\d][\w-]{{0,40}}(?: [^\W\d][\w-]{{0,40}})?){_SEPARATOR}")
_LONGEST_VALUE = 200


class Entry(NamedTuple):
    """One place where a file gives a field a value."""

    key: str
    text: str
    line: int


def read_pairs(text: str, fields: Fields, name: str) -> Values:
    entries = list(_entries(text, fields))
    mark = decimal_mark(entry.text for entry in entries)
    values = {}
    for key, kind in fields.items():
        own = [entry for entry in entries if entry.key == key]
        if not own:
            raise _missing(key, text, fields, name)
        values[key] = settle(own, kind, mark, name)
    return values


def labelled_numbers(text: str, fields: Fields) -> dict[str, list[Number]]:
    """Every readable value of each field. A script's output may well give several."""
    entries = list(_entries(text, fields))
    mark = decimal_mark(entry.text for entry in entries)
    found: dict[str, list[Number]] = {}
    for entry in entries:
        try:
            number = parse_number(entry.text, fields[entry.key], mark)
        except NumberError:
            continue
        found.setdefault(entry.key, []).append(number)
    return found


def settle(entries: list[Entry], kind: Kind, mark: str | None, name: str) -> Number:
    """The one value that a field's entries give: the most precise, if they agree."""
    numbers: list[tuple[Number, int]] = []
    placeholder = None
    for key, text, line in entries:
        try:
            numbers.append((parse_number(text, kind, mark), line))
        except NotANumber as cause:
            # Beside a real value, this is a log line that happens to use the key.
            placeholder = placeholder or InputError(name, f"{key} {cause}", line)
        except NumberError as cause:
            raise InputError(name, f"{key} {cause}", line) from None
    if placeholder and not numbers:
        raise placeholder
    best, best_line = min(numbers, key=lambda found: found[0].rounding)
    for number, line in numbers:
        if not number.agrees(best):
            raise InputError(
                name,
                f"{entries[0].key} has two different values: {number} here, and {best} on line "
                f"{best_line}. Keep one.",
                line,
            )
    return best


def uncommented(text: str) -> Iterator[tuple[int, str]]:
    for line, content in enumerate(text.split("\n"), start=1):
        yield line, _COMMENT.sub("", content)


def _entries(text: str, fields: Fields) -> Iterator[Entry]:
    keys = "|".join(map(re.escape, fields))
    pattern = re.compile(rf"(?<!\w)({keys}){_SEPARATOR}", re.IGNORECASE | re.ASCII)
    for line, content in uncommented(text.replace("\u00a0", " ")):
        for match in pattern.finditer(content):
            yield Entry(match[1].lower(), content[match.end() : match.end() + _LONGEST_VALUE], line)


def _missing(key: str, text: str, fields: Fields, name: str) -> InputError:
    others: dict[str, int] = {}
    for line, content in uncommented(text[:20_000]):
        for label in _ANY_KEY.findall(content):
            if label.split()[-1].lower() not in fields:
                others.setdefault(label, line)
    if close := near_miss(key, others):
        return InputError(name, f"{key} is missing. Is {close!r} meant to be {key}?", others[close])
    form = " ".join(f"{field}=<number>" for field in fields)
    return InputError(name, f"{key} is missing. The file should read: {form}")
