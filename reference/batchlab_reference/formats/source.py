"""A file that another tool wrote, as text, JSON values or table rows."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from batchlab_reference.errors import InputError
from batchlab_reference.formats import limits
from batchlab_reference.formats.tables import Rating, Table, find_table
from batchlab_reference.formats.text import decode, json_values, read_bytes, unpasted

_LARGEST = 1e30
# Log lines may open with a bracket too, but a date or a word follows it.
_OPENS_AS_JSON = re.compile(
    r"(?P<notes>(?:\s*+(?:#|//).*+){0,50}+)\s*+(\{|\[\s*+([\[\]{\"]|\Z|\d++\s*+[,\]]))"
)
_LINE = re.compile(r"^.*$", re.MULTILINE)
_NO_OBJECT = re.compile(r'^(?![ \t]*+(?:\{ ?"|$)).++', re.MULTILINE)
_OPEN_OBJECT = re.compile(r'^[ \t]*+\{ ?"(?!.*\}[ \t]*+$).*+\s++\S', re.MULTILINE)
_PART_OF_JSON = re.compile(r'[{}]|" ?:|^[\s\[\],]*+$')
_LABELS_AN_OBJECT = 4
_ESCAPE = re.compile(r'(?:\\u001b\[[\d;]*+[A-Za-z])|\\u([\da-fA-F]{4})|\\([nrt])|(\\?")')


class Source:
    def __init__(self, text: str, name: str) -> None:
        limits.check_lines(text, name)
        self.text, self.name = unpasted(text), name
        self._json, self._labels = _without_labels(self.text)
        opening = _OPENS_AS_JSON.match(self._json)
        self.is_json = bool(opening)
        if opening:
            # Comments above JSON become blank lines, so that line numbers hold.
            self._json = "\n" * opening["notes"].count("\n") + self._json[opening.end("notes") :]
            limits.check_json(self._json, name)

    @classmethod
    def open(cls, path: Path) -> "Source":
        return cls.of(read_bytes(path, limits.MAX_BYTES), str(path))

    @classmethod
    def of(cls, data: bytes, name: str) -> "Source":
        limits.check_size(len(data), name)
        return cls(decode(data, name), name)

    def unescaped(self) -> "Source":
        """The text in its strings, as notebooks and job runners store a program's output."""

        def plain(found: re.Match[str]) -> str:
            if found[1]:
                return code if (code := chr(int(found[1], 16))).isprintable() else " "
            return " " if found[2] == "t" else "\n" if found[2] or found[3] else ""

        text = _ESCAPE.sub(plain, self.text).translate(str.maketrans("{}", "  "))
        return Source(text.lstrip("[ \n") + "\n", f"{self.name} (the text in its strings)")

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(self.name, cause, line)

    def records(self) -> Iterator[tuple[int | None, Any]]:
        """The items of a JSON list, or the values of JSON lines, after their line if known."""
        if not self.is_json:
            return
        head, again = self._head
        if not again:
            yield from ((None, item) for item in (head if isinstance(head, list) else [head]))
            return
        for line, value in json_values(self._json, self.name):
            yield from ((line, item) for item in (value if isinstance(value, list) else [value]))

    def runs(self) -> list[tuple[int | None, Any]]:
        """The records, where each is a run of a benchmark."""
        found = list(islice(self.records(), limits.MAX_RUNS + 1))
        limits.check_runs(len(found), self.name)
        return found

    @property
    def label_warnings(self) -> list[str]:
        if not self._labels:
            return []
        first = shown(self._labels[0])
        return [f"Lines that are not JSON were skipped: {len(self._labels):,}, from {first}."]

    @property
    def end_warnings(self) -> list[str]:
        """A file that was cut short may end in a number that lost its last digits."""
        if self.is_json or self.text.endswith("\n"):
            return []
        return [
            "The last line has no line end. If the file was cut short, its last value is wrong."
        ]

    @cached_property
    def first_record(self) -> dict[str, Any]:
        record = next(self.records(), (None, None))[1]
        return record if isinstance(record, dict) else {}

    def table(self, rate: Rating) -> Table | None:
        """Without the comments among its rows."""
        table = find_table(self.text, self.name, rate)
        return table and table._replace(rows=(r for r in table.rows if not _is_comment(r.cells)))

    def lines(self) -> Iterator[tuple[int, str]]:
        found = enumerate((match[0] for match in _LINE.finditer(self.text)), start=1)
        return ((line, content) for line, content in found if content.strip())

    @cached_property
    def _head(self) -> tuple[Any, bool]:
        """The first JSON value, and whether more follow. A lone value is parsed only once."""
        first, second = islice(chain(json_values(self._json, self.name), [None, None]), 2)
        return first and first[1], second is not None


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _LARGEST


def shown(value: Any) -> str:
    """A value from a file, fit for a message."""
    return json.dumps(value)[:40]


def _without_labels(text: str) -> tuple[str, list[str]]:
    """JSON lines, without the labels that a script echoed between them. Line numbers hold."""
    most = _LABELS_AN_OBJECT * (text.count('\n{"') + text.count('\n{ "') + text.startswith("{"))
    labels = []
    for found in _NO_OBJECT.finditer(text) if most else ():
        labels.append(found[0].strip())
        if len(labels) > most or _PART_OF_JSON.search(found[0]):
            return text, []
    if not labels or _OPEN_OBJECT.search(text):
        return text, []
    return _NO_OBJECT.sub("", text), [one for one in labels if not one.startswith(("#", "//"))]


def _is_comment(cells: list[str]) -> bool:
    """A spreadsheet's `#DIV/0!` is not a comment."""
    return cells[0].startswith("# " if any(cells[1:]) else "#")
