"""YAML that people edit, checked against a JSON Schema."""

import json
import math
import re
from pathlib import Path
from typing import Any

import yaml

from batchlab.storage import FIXTURES
from batchlab.submission.pairs import near_miss
from batchlab_reference.formats.text import MIB, InputError, decode, read_bytes

_MAX_DEPTH = 20
_Place = tuple[str | int, ...]


def read_document(path: Path, schema_name: str | Path) -> dict[str, Any]:
    # The tests validate our own files, which spares every self-check the import of jsonschema.
    schema = None if path.is_relative_to(FIXTURES) else schema_name
    return parse_document(read_bytes(path, MIB), str(path), schema)


def parse_document(data: bytes, name: str, schema_name: str | Path | None) -> dict[str, Any]:
    if len(data) > MIB:
        raise InputError(name, "the file is too large (the limit is 1 MiB).")
    lines: dict[_Place, int] = {}
    text = decode(data, name)
    # YAML takes neither tabs nor no-break spaces for spaces, but editors insert them all the same.
    text = text.expandtabs(2).replace("\u00a0", " ")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        document = _build(root, (), lines, set(), name) if root else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(name, f"this is not valid YAML ({error.problem}).", line) from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(name, "this is not valid YAML.") from None
    if not isinstance(document, dict):
        raise InputError(name, "the file should hold `key: value` lines.")
    if schema_name:
        validate(document, schema_name, name, lines)
    return document


def validate(document: Any, schema_name: str | Path, name: str, lines: dict[_Place, int]) -> None:
    """Against one of our schemas, or the one in a file."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    ours = FIXTURES / "schemas" / f"{schema_name}.schema.json"
    schema = json.loads((schema_name if isinstance(schema_name, Path) else ours).read_bytes())
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > schema["properties"]["format"]["const"]:
        raise InputError(name, f"format {version} needs a newer batchlab than this one.")
    error = best_match(Draft202012Validator(schema).iter_errors(document))
    if error is None:
        return
    place, cause = tuple(error.absolute_path), f"{error.message[:200]}."
    if error.validator == "additionalProperties" and "properties" in error.schema:
        known = error.schema["properties"]
        unknown = next(key for key in error.instance if key not in known)
        close = near_miss(unknown, known)
        place = (*place, unknown)
        cause = "there is no such setting." + (f" Is it meant to be {close}?" if close else "")
    where = ".".join(map(str, place))
    raise InputError(name, f"{where}: {cause}" if where else cause, lines.get(place))


def _build(
    node: yaml.Node, place: _Place, lines: dict[_Place, int], seen: set[int], name: str
) -> Any:
    """Plain data with text keys. Unlike `yaml.safe_load`, this refuses a repeated key."""
    line = lines.setdefault(place, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return _scalar(node)
    if id(node) in seen or len(place) > _MAX_DEPTH:
        raise InputError(name, "aliases of lists or mappings and deep nesting are not read.", line)
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_build(v, (*place, i), lines, seen, name) for i, v in enumerate(node.value)]
    built: dict[str, Any] = {}
    for key_node, value in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, yaml.ScalarNode):
            raise InputError(name, "a key must be a plain word or number.", line)
        # Settings take any letter case. Deeper keys may be students' ids, which keep theirs.
        key = (
            key_node.value
            if len(place) == 1 and place[0] == "overrides"
            else key_node.value.lower()
        )
        if key in built:
            raise InputError(name, f"{key} is given twice. Keep one.", line)
        lines[(*place, key)] = line
        built[key] = _build(value, (*place, key), lines, seen, name)
    return built


def _scalar(node: yaml.ScalarNode) -> Any:
    """Decimal numbers and null only. YAML 1.1 would read 010 as 8, and `1e-2` as text."""
    text = str(node.value)
    if node.style is None and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        number = float(text)
        if math.isfinite(number):
            return int(number) if number.is_integer() else number
    return None if node.tag.endswith(":null") else text
