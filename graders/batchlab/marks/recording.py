"""Writing decisions into overrides.yaml, around what a person has typed there."""

import io
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from batchlab.core.storage import write_atomically
from batchlab.marks.overrides import (
    LIMITS,
    NAME,
    Decision,
    Ids,
    Overrides,
    is_emptied,
    parse,
    spellings,
)
from batchlab.readers import plain_yaml
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

_HEAD = "format: 1\noverrides:\n"


def record(out: Path, ids: Ids, key: str, decisions: Mapping[str, Decision]) -> None:
    """Keeps each student's decision under `key`. What is written has first been read back."""
    path = out / NAME
    data, name = read_bytes(path, LIMITS.size), str(path)
    old, text = parse(data, name), _text(data, name)
    typed = spellings(path, old, ids)
    new = {typed.get(id, id): decision for id, decision in decisions.items()}
    wanted = old | {id: old.get(id, {}) | {key: decision} for id, decision in new.items()}
    # The round trip is slow, so it is only for what adding lines cannot do.
    for edit in (_with_lines_added, _round_trip):
        with suppress(InputError, YAMLError):
            if parse(edited := edit(text, old, key, new).encode(), name) == wanted:
                return write_atomically(path, edited, stat.S_IMODE(path.stat().st_mode))
    cause = "the decision cannot be added, because of the file's layout or its size."
    raise InputError(path, f"{cause} Nothing was changed.")


def _text(data: bytes, name: str) -> str:
    """As our reader sees it, and with the lines that an emptied file lacks."""
    if is_emptied(data) and b"#" not in data:
        return _HEAD
    text = decode(data, name).expandtabs(2).removesuffix("\n") + "\n"
    return text + _HEAD * is_emptied(data)


def _with_lines_added(text: str, old: Overrides, key: str, new: Mapping[str, Decision]) -> str:
    lines = ["", *text.splitlines(keepends=True)]
    places = plain_yaml.load(text, NAME, LIMITS)[1] if old else {}

    def indent(*place: str) -> str:
        return re.split("[^ ]", lines[places["overrides", *place]])[0]

    margin = indent(next(iter(old))) if old else "  "
    for id, decision in new.items():
        entry = f"{key}: {_dump(_on_one_line(decision))}"
        if old.get(id):
            lines[places["overrides", id]] += indent(id, next(iter(old[id]))) + entry
        else:
            lines.append(margin + _dump({id: None}) + f"{margin}  {entry}")
    return "".join(lines)


def _round_trip(text: str, old: Overrides, key: str, new: Mapping[str, Decision]) -> str:
    document = _yaml().load(text)
    top = next((name for name in document if name.lower() == "overrides"), "overrides")
    students = document[top] = document.get(top) or {}
    # This reader types keys otherwise than ours, so they are matched by their order.
    by_id = dict(zip(old, students.values(), strict=False))
    for id, decision in new.items():
        own = by_id[id] if id in by_id else students.setdefault(id, {})
        fresh = _on_one_line(decision)
        if entry := dict(zip(old.get(id, ()), own.values(), strict=False)).get(key):
            # In place, so that the comments around it stay.
            entry.update(fresh)
            if decision.points is None:
                entry.pop("points", None)
        else:
            own[int(key) if key.isdecimal() else key] = fresh
    return _dump(document)


def _on_one_line(decision: Decision) -> Any:
    given = {key: value for key, value in decision._asdict().items() if value is not None}
    fields = CommentedMap((k, Quoted(v) if isinstance(v, str) else v) for k, v in given.items())
    fields.fa.set_flow_style()
    return fields


def _dump(value: object) -> str:
    _yaml().dump(value, text := io.StringIO())
    return text.getvalue()


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, MIB
    return yaml
