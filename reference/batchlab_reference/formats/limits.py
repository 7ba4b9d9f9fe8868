"""How much the readers take. Below these limits, time and memory grow in step with the file."""

import re
from array import array
from itertools import accumulate

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB

MAX_BYTES = 256 * MIB
MAX_LINES = 5_000_000
MAX_DEPTH = 64
MAX_JSON_MARKS = 20_000_000
"""Commas and opening brackets. Each stands for a value, which costs far more than its byte."""
MAX_RUNS = 1000

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_STRING = re.compile(rb'"[^"]*"?')


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(name, f"the file is too large (the limit is {MAX_BYTES // MIB} MiB).")


def check_lines(text: str, name: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise InputError(name, f"the file has over {MAX_LINES:,} lines. Give a part of it.")


def check_json(text: str, name: str) -> None:
    """Before parsing, from the punctuation alone."""
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    # Most strings hold no punctuation, and go in one quick pass.
    marks = _STRING.sub(b"", data.translate(None, _NOT_STRUCTURE).replace(b'""', b""))
    changes = marks.translate(_DEPTH_CHANGES, b",")
    if len(marks) - changes.count(b"\xff") > MAX_JSON_MARKS:
        raise InputError(name, f"the JSON holds over {MAX_JSON_MARKS:,} values. Give a part of it.")
    if MAX_DEPTH + 1 in accumulate(array("b", changes[: 2 * MAX_JSON_MARKS])):
        raise InputError(name, f"the JSON is nested too deeply (the limit is {MAX_DEPTH} levels).")


def check_runs(count: int, name: str) -> None:
    if count > MAX_RUNS:
        raise InputError(name, f"the file holds over {MAX_RUNS:,} runs. Give a part of it.")
