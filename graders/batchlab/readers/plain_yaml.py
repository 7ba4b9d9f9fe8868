"""The one reader of YAML. It reads event by event, so that a limit stops it at once."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from batchlab_reference.errors import InputError
from batchlab_reference.formats.numbers import cell_number
from batchlab_reference.formats.text import MIB

Place = tuple[str | int, ...]

# libyaml, which PyYAML's wheels include, is ten times as quick.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# YAML 1.2's decimal numbers. PyYAML follows 1.1, which reads 010 as 8, and `1e-2` as text.
_NUMBER = re.compile(r"[-+]?(\d++(\.\d*+)?|\.\d++)([eE][-+]?\d++)?")
_NULLS = ("", "~", "null", "Null", "NULL")


class YamlLimits(NamedTuple):
    """What a file may hold. An alias counts as what it stands for."""

    size: int = MIB
    values: int = 100_000
    depth: int = 20


class Node(NamedTuple):
    """A text, a list or a mapping, and where it stands in the file."""

    text: str | None
    children: list["Node"]
    """A mapping's keys and values take turns."""
    is_mapping: bool
    is_enclosed: bool
    """Whether it stands in quotes, brackets or braces."""
    line: int
    column: int
    start: int
    end: int

    @property
    def pairs(self) -> Iterator[tuple["Node", "Node"]]:
        return zip(self.children[::2], self.children[1::2], strict=True)

    @property
    def is_null(self) -> bool:
        return self.text in _NULLS and not self.is_enclosed


def load(
    text: str, name: str, limits: YamlLimits, *, typed: bool = True
) -> tuple[Any, dict[Place, int]]:
    """The data, with text keys, and the line of each place. Unless `typed`, numbers stay text."""
    lines: dict[Place, int] = {}

    def data(node: Node, place: Place) -> Any:
        lines.setdefault(place, node.line)
        if node.text is not None:
            return None if node.is_null else _typed(node) if typed else node.text
        if not node.is_mapping:
            return [data(item, (*place, n)) for n, item in enumerate(node.children)]
        built: dict[str, Any] = {}
        for label, value in node.pairs:
            if (key := key_of(label, place)) in built:
                cause = f"{key[:80]} is given twice. Keep one.{tab_hint(text)}"
                raise InputError(name, cause, label.line)
            lines[(*place, key)] = label.line
            built[key] = data(value, (*place, key))
        return built

    root = compose(text, name, limits)
    return root and data(root, ()), lines


def key_of(label: Node, place: Place) -> str:
    """Settings take any letter case. Students' ids keep theirs."""
    return label.text or "" if place == ("overrides",) else (label.text or "").lower()


def compose(text: str, name: str, limits: YamlLimits) -> Node | None:
    # YAML does not take tabs for spaces, but editors insert them all the same.
    composer = _Composer(yaml.parse(text.expandtabs(2), _LOADER), limits)
    try:
        return composer.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = error.note or f"this is not valid YAML ({error.problem})."
        raise InputError(name, cause + tab_hint(text), line) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        cause = "this is not valid YAML: it holds a character that YAML forbids."
        raise InputError(name, cause) from None


def tab_hint(text: str) -> str:
    """A tab may look deeper in an editor than it is read, which causes all sorts of errors."""
    if not (tab := re.search(r"(?m)^ *+\t", text)):
        return ""
    line = text.count("\n", 0, tab.end()) + 1
    return f" Line {line} begins with a tab, read as two spaces. Indent with spaces, not tabs."


def _typed(node: Node) -> str | float:
    text = node.text or ""
    if node.is_enclosed or not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return text
    # 495.000 has two meanings as a count. It stays a fraction, which is refused for one.
    return (
        int(number) if number.is_integer() and cell_number(text, whole=True) == number else number
    )


class _Composer:
    def __init__(self, events: Iterator[Any], limits: YamlLimits) -> None:
        self.events, self.limits = events, limits
        self.anchors: dict[str, Any] = {}
        self.size = self.values = 0

    def document(self) -> Node | None:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if found and getattr(event, "value", None) != "":
                    raise _refusal("a second document starts here. Remove the `---`.", event)
                if not found and (node := self._node(event, 0)).text != "":
                    found = node
        return found

    def _node(self, event: Any, depth: int) -> Node:
        meant, mark = self._resolved(event), event.start_mark
        place = (mark.line + 1, mark.column, mark.index)
        if isinstance(meant, yaml.ScalarEvent):
            return Node(meant.value, [], False, bool(meant.style), *place, event.end_mark.index)
        if depth >= (most := self.limits.depth):
            raise _refusal(f"this is nested too deeply (the limit is {most} levels).", event)
        is_mapping, children = isinstance(event, yaml.MappingStartEvent), list[Node]()
        while not isinstance(member := next(self.events), yaml.CollectionEndEvent):
            children.append(self._node(member, depth + 1))
            if is_mapping and len(children) % 2 and children[-1].text is None:
                raise _refusal("a key must be a plain word or number.", member)
        # The end of an indented block is marked only after the comments that follow it.
        closing: Any = member.end_mark
        end = closing.index if event.flow_style else children[-1].end
        return Node(None, children, is_mapping, bool(event.flow_style), *place, end)

    def _resolved(self, event: Any) -> Any:
        self.values += 1
        if self.values > self.limits.values:
            raise _refusal(f"the file holds over {self.limits.values:,} keys and values.", event)
        meant = event
        if isinstance(event, yaml.AliasEvent):
            if not isinstance(meant := self.anchors.get(event.anchor or ""), yaml.ScalarEvent):
                cause = "aliases of lists or mappings, or of nothing, are not read. Write it out."
                raise _refusal(cause, event)
        elif event.anchor:
            self.anchors[event.anchor] = event
        self.size += len(getattr(meant, "value", ""))
        if self.size > self.limits.size:
            cause = f"with its aliases, the file is over {self.limits.size // MIB} MiB."
            raise _refusal(cause, event)
        return meant


def _refusal(cause: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem_mark=event.start_mark, note=cause)
