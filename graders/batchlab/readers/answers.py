"""`answers.yaml` as people type it. A slip on one line costs only the answer on that line."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from batchlab.core.text import near_miss
from batchlab.readers.plain_yaml import Node, YamlLimits, compose
from batchlab_reference.errors import InputError, check_format
from batchlab_reference.formats.text import decode, unpasted

NAME = "answers.yaml"
FORMAT = 1
MAX_BYTES = 128 * 1024
NOTES, CASE = "notes", "case"

_OWN_KEYS = ("format", "lab", CASE, NOTES)
_LIMITS = YamlLimits(depth=7)
_TYPOGRAPHY = str.maketrans("\t\u201c\u201d\u2018\u2019\uff1a", " \"\"'':")
_MARKUP = re.compile(r"^(?:---|\.\.\.) *$", re.MULTILINE)
_ENTRY = re.compile(r" *(?:- +)?[\"']?([^\W\d][\w -]{0,40}?)[\"']? {0,40}[:=] *(.*)")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_NUMBERED = re.compile(r"(?:(?:#\d{1,3}|[Rr]uns?|and|&)[, ]*){1,20}")
_OPTION = re.compile(r"^#   [a-z]\) (.*(?:\n#      .*)*)", re.MULTILINE)
_BLANK = re.compile(r"|~|null|\?+|\.\.\.|_+|todo|tbd", re.IGNORECASE)


class Answer(NamedTuple):
    text: str
    """A list reads `a, b`, and a mapping `a: b, c: d`."""
    line: int


class UnreadableAnswer(InputError):
    """An answer is there, and a person may well be able to read it."""

    def __init__(self, cause: str, line: int) -> None:
        super().__init__(NAME, cause, line)


class Answers:
    def __init__(self, data: bytes, keys: Collection[str]) -> None:
        if len(data) > MAX_BYTES:
            raise InputError(NAME, f"the file is too large (the limit is {MAX_BYTES // 1024} KiB).")
        self._keys = {*keys, *_OWN_KEYS}
        self._found: dict[str, list[Answer | InputError]] = {}
        self._strangers: dict[str, int] = {}
        text = unpasted(decode(data, NAME)).translate(_TYPOGRAPHY)
        self._lines = _MARKUP.sub("", text).split("\n")
        self._read([self._tidied(line) for line in self._lines])
        if re.fullmatch(r"[0-9]{1,9}", version := self.aside("format")):
            check_format(NAME, int(version), FORMAT)

    def given(self, key: str) -> list[Answer]:
        """Each answer to a question that is not blank. There may be several, or none."""
        found = self._found.get(key, [])
        if broken := [entry for entry in found if isinstance(entry, InputError)]:
            raise broken[0]
        given = [e for e in found if isinstance(e, Answer) and not _BLANK.fullmatch(e.text)]
        if not given and (close := near_miss(key, self._strangers)):
            cause = f"{key} is not answered. Is {close!r} meant to be {key}?"
            raise UnreadableAnswer(cause, self._strangers[close])
        return given

    def options_above(self, answer: Answer) -> list[str]:
        """The options as this sheet words them, in the comment before the answer."""
        above = takewhile(lambda line: line.startswith("#"), self._lines[: answer.line - 1][::-1])
        options = _OPTION.findall("\n".join([*above][::-1]))
        return [" ".join(option.replace("#", " ").split()) for option in options]

    def absence(self, key: str) -> str:
        """Why there is no answer, in a sentence that names the file."""
        blanks = [entry.line for entry in self._found.get(key, []) if isinstance(entry, Answer)]
        cause = f"{key} is not answered yet." if blanks else f"there is no line for {key}."
        return str(InputError(NAME, cause, min(blanks, default=None)))

    def aside(self, key: str) -> str:
        """What is not graded, and so is never an error."""
        entries = self._found.get(key, [])
        return " ".join(entry.text for entry in entries if isinstance(entry, Answer)).strip()

    def _tidied(self, line: str) -> str:
        """`key:value` and `key = value`, which YAML would take for text."""
        match = _ENTRY.fullmatch(line)
        if not match or _key(match[1]) not in self._keys:
            return line
        indent = line[: match.start(1)].rstrip("\"'")
        # In `#3, #6` the signs mean "number", and start no comment.
        value = match[2].replace("#", "") if _NUMBERED.fullmatch(match[2]) else match[2]
        return f"{indent}{match[1]}: {value}"

    def _read(self, lines: list[str]) -> None:
        if (entries := self._parsed("\n".join(lines), 0)) is None:
            starts = list(self._starts(lines))
            pieces = (self._piece(lines[a:b], a) for a, b in pairwise([*starts, len(lines)]))
            entries = [entry for piece in pieces for entry in piece]
        for key, answer in entries:
            if key in self._keys:
                self._found.setdefault(key, []).append(answer)
            elif isinstance(answer, Answer) and len(self._strangers) < 200:
                self._strangers.setdefault(key, answer.line)

    def _starts(self, lines: list[str]) -> Iterator[int]:
        """The lines that open an entry. What is indented under the notes is prose."""
        key = ""
        for number, line in enumerate(lines):
            match = _ENTRY.fullmatch(line)
            if match and (line[0] != " " or (key != NOTES and _key(match[1]) in self._keys)):
                key = _key(match[1])
                yield number

    def _piece(self, lines: list[str], offset: int) -> list[tuple[str, Answer | InputError]]:
        """One entry of a file that is not valid YAML as a whole."""
        match = _ENTRY.fullmatch(lines[0])
        assert match
        key, rest = _key(match[1]), [_COMMENT.sub("", line).strip() for line in lines[1:]]
        if key in self._keys and key != NOTES:
            text = "\n".join([f"{key}: {match[2]}", *(f"  {line}" for line in lines[1:])])
            if (entries := self._parsed(text, offset)) is not None:
                return entries
            if any(rest):
                line = offset + 2 + next(n for n, content in enumerate(rest) if content)
                cause = f"this line and the answer to {key} above it are not valid YAML together."
                return [(key, UnreadableAnswer(f"{cause} Start a comment with #.", line))]
        first = _COMMENT.sub("", match[2]).strip()
        text = " ".join(filter(None, [first.lstrip("|>-") if key == NOTES else first, *rest]))
        return [(key, Answer(text.strip(), offset + 1))]

    def _parsed(self, text: str, offset: int) -> list[tuple[str, Answer | InputError]] | None:
        try:
            root = compose(text, NAME, _LIMITS)
        except InputError:
            return None
        if not root:
            return []
        return list(self._entries(root, offset)) if root.text is None else None

    def _entries(self, node: Node, offset: int) -> Iterator[tuple[str, Answer]]:
        """At any depth, so that headings and a stray indent do no harm."""
        if not node.is_mapping:
            yield from (entry for item in node.children for entry in self._entries(item, offset))
            return
        for label, value in node.pairs:
            key, inner = _key(_text(label)), list(self._entries(value, offset))
            is_heading = key != NOTES and any(name in self._keys for name, _ in inner)
            yield key, Answer("" if is_heading else _text(value), offset + label.line)
            yield from inner if is_heading or key not in self._keys else ()


def _key(label: str) -> str:
    return re.sub(r"[ -]+", "_", label.strip().lower())


def _text(node: Node) -> str:
    if node.text is not None:
        return " ".join(node.text.split())
    items = node.pairs if node.is_mapping else zip(node.children)
    return ", ".join(": ".join(map(_text, item)) for item in items)
