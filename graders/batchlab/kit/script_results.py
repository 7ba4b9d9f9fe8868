"""What a candidate's script gave for its scenarios, and where that differs from the reference."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from batchlab.core.script_run import ScriptRun
from batchlab.readers.numbers import Kind, NumberError, parse_number
from batchlab_reference.errors import InputError
from batchlab_reference.formats.source import is_number
from batchlab_reference.formats.text import decode

RESULTS = "results.json"

# That of two digits.
_MOST_ROUNDING = 0.05
_MOST_TRIES = 200
_NAMED_RESULT = re.compile(r"(?<![\w-])([\w-]{1,60})[\"':=>\s]{1,20}(\{[^{}]{0,20000}\})")
_NUMPY_SCALAR = re.compile(r"np\.\w{1,12}\(([^()]{1,40})\)")


def results_of(run: ScriptRun, names: Mapping[str, object]) -> dict[str, Any] | None:
    """From the results file, else from among all that was printed."""
    for data in (run.files.get(RESULTS, b""), run.stdout):
        with suppress(InputError):
            text = decode(data, RESULTS)
            if found := _last_object(text, names) or _after_their_names(text, names):
                return found
    return None


def _last_object(text: str, names: Mapping[str, object]) -> dict[str, Any] | None:
    starts = [match.start() for match in re.finditer(r'\{\s{0,80}"', text)]
    for start in reversed(starts[-_MOST_TRIES:]):
        with suppress(ValueError, RecursionError):
            found: dict[str, Any] = json.JSONDecoder().raw_decode(text, start)[0]
            # One object a line is left to the other reader.
            if len(found.keys() & names.keys()) > 1:
                return found
    return None


def _after_their_names(text: str, names: Mapping[str, object]) -> dict[str, Any]:
    """As `print(name, result)` and `print(results)` give them."""
    found = {}
    for name, result in _NAMED_RESULT.findall(_NUMPY_SCALAR.sub(r"\1", text)):
        if name in names:
            unreadable = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
            with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
                found[name] = ast.literal_eval(result)
    return found


def malformed(result: Any, expected: Mapping[str, Any]) -> str | None:
    """Completes "its result ...". Keys of the candidate's own are welcome."""
    if not isinstance(result, dict):
        return f"is {_shown(result)}, but should be an object with {', '.join(expected)}"
    for key, wanted in expected.items():
        if key not in result:
            return f"has no {key}"
        if not _is_like(result[key], wanted):
            return f"has {_shown(result[key])} for {key}, which should be {_kind(wanted)}"
    return None


def difference(
    result: Mapping[str, Any], expected: Mapping[str, Any], tolerance: float
) -> tuple[str, str] | None:
    """Where a well-formed result first differs, and what the reference has there."""
    for key, wanted in expected.items():
        value = result[key]
        if not isinstance(wanted, list):
            if not _agrees(value, wanted, tolerance):
                return f"{key} is {_shown(value)}", _shown(wanted)
            continue
        for position, (one, right) in enumerate(zip(value, wanted, strict=False), start=1):
            if not _agrees(one, right, tolerance):
                return f"item {position} of {key} is {_shown(one)}", _shown(right)
        if len(value) != len(wanted):
            extent = "too many" if len(value) > len(wanted) else "too few"
            return f"{key} has {extent} items, {len(value)}", f"{len(wanted)} items"
    return None


def _shown(value: Any) -> str:
    return repr(value)[:40]


def _is_like(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return isinstance(value, list) and all(_is_like(v, w) for v in value for w in wanted[:1])
    return isinstance(value, str) if isinstance(wanted, str) else is_number(value)


def _kind(wanted: Any) -> str:
    if isinstance(wanted, list):
        return f"a list, each item {_kind(wanted[0])}" if wanted else "a list"
    return "a word" if isinstance(wanted, str) else "a number"


def _agrees(value: Any, wanted: Any, tolerance: float) -> bool:
    if isinstance(wanted, str):
        return bool(value.strip().lower() == wanted)
    if isinstance(wanted, int):
        return bool(value == wanted)
    rounding = 0.0
    with suppress(NumberError):
        rounding = parse_number(repr(value).removesuffix(".0"), Kind.PLAIN, ".").rounding
    allowed = max(tolerance * abs(wanted), min(rounding, _MOST_ROUNDING * abs(wanted)))
    return bool(abs(value - wanted) <= allowed + 1e-9)
