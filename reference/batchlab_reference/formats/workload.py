"""Workload files: a JSON list of objects with `prompt_tokens` and `output_tokens`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from batchlab_reference.errors import InputError
from batchlab_reference.formats.limits import check_json
from batchlab_reference.formats.text import MIB, decode, parse_json, read_bytes
from batchlab_reference.simulator.requests import MAX_TOKENS, Request, Requests

MAX_BYTES = 16 * MIB


def read_rows(path: Path) -> list[dict[str, Any]]:
    """The rows of a workload file, or the lengths in any trace."""
    data, name = read_bytes(path, MAX_BYTES), str(path)
    text = decode(data, name)
    if text.lstrip().startswith("[") and '"prompt_tokens"' in text:
        return parse_rows(data, name)
    # A self-check seldom comes here, and is spared the import.
    from batchlab_reference.formats.source import Source
    from batchlab_reference.formats.traces import read_workload

    return [request._asdict() for request in read_workload(Source(text, name)).requests]


def parse_rows(data: bytes, name: str) -> list[dict[str, Any]]:
    """Each request's object, its lengths checked and its other fields kept."""
    check_json(decode(data, name), name)
    rows = parse_json(data, name)
    if not isinstance(rows, list) or not rows:
        raise InputError(name, "a workload is a JSON list of one or more requests.")
    for position, row in enumerate(rows, start=1):
        for key in Request._fields:
            if not isinstance(row, dict) or key not in row:
                raise InputError(name, f"request {position} has no {key}.")
            value = row[key]
            if type(value) not in (int, float) or not 1 <= value <= MAX_TOKENS or value % 1:
                raise InputError(
                    name,
                    f"request {position} has {key}={json.dumps(value)[:40]}, "
                    f"which is not a whole number from 1 to {MAX_TOKENS:,}.",
                )
            row[key] = int(value)
    return rows


def parse_requests(data: bytes, name: str) -> Requests:
    rows = parse_rows(data, name)
    return tuple(Request(row["prompt_tokens"], row["output_tokens"]) for row in rows)


def dump_rows(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return ("[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n]\n").encode()
