"""The workload of `engine` and of `repair`. Everything else is drawn from its seed."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from batchlab_reference.errors import InputError, check_format
from batchlab_reference.formats.text import MIB, parse_json, read_bytes
from batchlab_reference.solutions.engine.rules import Rules
from batchlab_reference.solutions.engine.sources import Change


class Workload(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    format: Literal[1]
    seed: Annotated[int, msgspec.Meta(ge=0)]
    defects: Annotated[list[str], msgspec.Meta(max_length=2)] = []
    drift: bool = False
    rules: Rules | None = None
    """Only an exam's workload has them, and it is never a file."""

    @property
    def changes(self) -> list[Change]:
        return self.rules.changes() if self.rules else []


def parse(data: bytes) -> Workload:
    return msgspec.json.decode(data, type=Workload)


def read(path: Path) -> bytes:
    document = parse_json(read_bytes(path, MIB), str(path))
    if isinstance(document, dict):
        check_format(path, document.get("format"))
        if "rules" in document:
            raise InputError(path, "only an exam has `rules`, and it draws them itself.")
    try:
        return msgspec.json.encode(msgspec.convert(document, Workload)) + b"\n"
    except msgspec.ValidationError as error:
        raise InputError(path, f"this is no workload of this lab. {error}.") from None
