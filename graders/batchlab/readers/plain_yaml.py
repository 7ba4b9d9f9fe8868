"""YAML as plain data. It is read event by event, so that a limit stops it at once."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB

MAX_DEPTH = 20

Place = tuple[str | int, ...]

# libyaml, which PyYAML's wheels include, is ten times as quick.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"[-+]?(\d++(\.\d*+)?|\.\d++)([eE][-+]?\d++)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_NULLS = ("", "~", "null", "Null", "NULL")


class YamlLimits(NamedTuple):
    """What a file may hold. An alias counts as what it stands for."""

    size: int = MIB
    values: int = 100_000


def load(
    text: str, name: str, limits: YamlLimits, *, typed: bool = True
) -> tuple[Any, dict[Place, int]]:
    """The data, with text keys, and the line of each place. Unless `typed`, numbers stay text."""
    hint = tab_hint(text)
    # YAML does not take tabs for spaces, but editors insert them all the same.
    reader = _Reader(yaml.parse(text.expandtabs(2), _LOADER), name, limits, typed, hint)
    try:
        return reader.document(), reader.lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(name, f"this is not valid YAML ({error.problem}).{hint}", line) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        cause = "this is not valid YAML: it holds a character that YAML forbids."
        raise InputError(name, cause) from None


def tab_hint(text: str) -> str:
    """A tab may look deeper in an editor than it is read, which causes all sorts of errors."""
    if not (tab := re.search(r"(?m)^ *+\t", text)):
        return ""
    line = text.count("\n", 0, tab.end()) + 1
    return f" Line {line} begins with a tab, read as two spaces. Indent with spaces, not tabs."


class _Reader:
    def __init__(
        self, events: Iterator[Any], name: str, limits: YamlLimits, typed: bool, hint: str
    ) -> None:
        self.hint = hint
        self.events, self.name, self.limits, self.typed = events, name, limits, typed
        self.lines: dict[Place, int] = {}
        self.anchors: dict[str, Any] = {}
        self.size = self.values = 0

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if found is not None and getattr(event, "value", None) != "":
                    raise self._error("a second document starts here. Remove the `---`.", event)
                if found is None:
                    found = self._value(event, ())
        return found

    def _error(self, cause: str, event: Any) -> InputError:
        return InputError(self.name, cause + self.hint, event.start_mark.line + 1)

    def _resolved(self, event: Any) -> Any:
        self.values += 1
        if self.values > self.limits.values:
            raise self._error(f"the file holds over {self.limits.values:,} keys and values.", event)
        meant = event
        if isinstance(event, yaml.AliasEvent):
            if not isinstance(meant := self.anchors.get(event.anchor or ""), yaml.ScalarEvent):
                cause = "aliases of lists or mappings, or of nothing, are not read. Write it out."
                raise self._error(cause, event)
        elif event.anchor:
            self.anchors[event.anchor] = event
        self.size += len(getattr(meant, "value", ""))
        if self.size > self.limits.size:
            raise self._error(
                f"with its aliases, the file is over {self.limits.size // MIB} MiB.", event
            )
        return meant

    def _value(self, event: Any, place: Place) -> Any:
        self.lines.setdefault(place, event.start_mark.line + 1)
        event = self._resolved(event)
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event)
        if len(place) >= MAX_DEPTH:
            raise self._error(
                f"this is nested too deeply (the limit is {MAX_DEPTH} levels).", event
            )
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._value(item, (*place, n)) for n, item in enumerate(self._members())]
        built: dict[str, Any] = {}
        for member in self._members():
            if not isinstance(label := self._resolved(member), yaml.ScalarEvent):
                raise self._error("a key must be a plain word or number.", member)
            # Settings take any letter case. Students' ids keep theirs.
            key = label.value if place == ("overrides",) else label.value.lower()
            if key in built:
                raise self._error(f"{key[:80]} is given twice. Keep one.", member)
            self.lines[(*place, key)] = member.start_mark.line + 1
            built[key] = self._value(next(self.events), (*place, key))
        return built

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any) -> Any:
        """Decimal numbers and null only. YAML 1.1 would read 010 as 8, and `1e-2` as text."""
        text = event.value
        if event.style:
            return text
        if self.typed and _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
            # 495.000 stays a fraction, so that it is refused where a count is wanted.
            whole = number.is_integer() and not _MAYBE_THOUSANDS.fullmatch(text)
            return int(number) if whole else number
        return None if text in _NULLS else text
