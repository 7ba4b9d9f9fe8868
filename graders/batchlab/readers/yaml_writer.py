"""The one writer of YAML. It changes only the places that it is told to, so comments stay."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import yaml

from batchlab.readers.plain_yaml import Node, Place, YamlLimits, compose, key_of

_WORD = re.compile(r"[A-Za-z][\w.-]*")
REMOVED = object()
"""In place of a value, this takes its key out of the mapping."""
_Edit = tuple[int, int, str]


def dump(value: Any, indent: int = 0) -> str:
    """A mapping or a list as indented lines. What holds no other goes on one line."""
    margin = " " * indent
    if isinstance(value, list):
        items = (dump(one, indent + 2) if _is_nested(one) else f"{_inline(one)}\n" for one in value)
        return "".join(f"{margin}- {item.lstrip()}" for item in items)
    return "".join(
        f"{margin}{_inline(key)}:"
        + (f"\n{dump(one, indent + 2)}" if _is_nested(one) else f" {_inline(one)}\n")
        for key, one in value.items()
    )


def edited(text: str, name: str, limits: YamlLimits, changes: Mapping[Place, Any]) -> str:
    """With each value at its place. A place past the end of a list adds to that list."""
    text = text.expandtabs(2).removesuffix("\n") + "\n"
    root = compose(text, name, limits)
    assert root
    edits = [edit for place, value in changes.items() for edit in _edits(text, root, place, value)]
    pieces, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[0]):
        pieces += [text[done:start], new]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _edits(text: str, root: Node, place: Place, value: Any) -> Iterator[_Edit]:
    parent, node, depth = root, root, 0
    while depth < len(place) and (child := _child(node, place[:depth], place[depth])):
        parent, node, depth = node, child, depth + 1
    if value is REMOVED:
        yield from [_removal(text, parent, node)] if depth == len(place) else ()
        return
    if depth == len(place):
        margin = "\n" + " " * max(node.column, parent.column + 1)
        yield node.start, node.end, margin.join([*_comments(text, node), _inline(value)])
        return
    for key in reversed(place[depth:]):
        value = [value] if isinstance(key, int) else {int(key) if _is_count(key) else key: value}
    if node.is_enclosed:
        member = _inline(value)[1:-1]
        at = node.children[-1].end if node.children else node.end - 1
        yield at, at, f", {member}" if node.children else f"{member}, "
    elif parent.is_enclosed:
        yield node.start, node.end, f" {_inline(value)}"
    else:
        if node.is_null:
            yield node.start, node.end, ""
        at = text.index("\n", node.end - 1) + 1
        yield at, at, dump(value, parent.column + 2 if node.is_null else node.column)


def _removal(text: str, parent: Node, node: Node) -> _Edit:
    at = next(n for n, child in enumerate(parent.children) if child is node)
    start, after = parent.children[at - 1].start, parent.children[at + 1 :]
    if parent.is_enclosed:
        return start, after[0].start if after else parent.end - 1, ""
    end = text.index("\n", node.end - 1) + 1
    before = re.findall("#.*", text[parent.children[at - 1].end : node.start])
    comments = [*before, *_comments(text, node), *re.findall("#.*", text[node.end : end])]
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    return start - len(margin), end, "".join(f"{margin}{comment}\n" for comment in comments)


def _child(node: Node, place: Place, key: str | int) -> Node | None:
    if isinstance(key, int):
        return node.children[key] if key < len(node.children) else None
    return next((value for label, value in node.pairs if key_of(label, place) == key), None)


def _comments(text: str, node: Node) -> Iterator[str]:
    """Those that stand between the parts of a value."""
    at = node.start
    for child in node.children:
        yield from re.findall("#.*", text[at : child.start])
        yield from _comments(text, child)
        at = child.end
    yield from re.findall("#.*", text[at : node.end]) if node.children else ()


def _is_count(key: str) -> bool:
    return bool(re.fullmatch("[1-9][0-9]{0,8}", key))


def _is_nested(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(one, dict | list) for one in inner)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(k)}: {_inline(v)}" for k, v in value.items()) + "}"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else _scalar(value)


@lru_cache(maxsize=256, typed=True)
def _scalar(value: object) -> str:
    # PyYAML would leave a digest such as 12e4 bare, which is a number to our reader.
    style = '"' if isinstance(value, str) and not _WORD.fullmatch(value) else None
    text = yaml.safe_dump(value, default_style=style, allow_unicode=True, width=math.inf)
    return text.removesuffix("...\n").strip()
