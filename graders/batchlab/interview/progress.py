"""The answers given so far. They are saved as typed, and judged whenever they are read."""

import json
import os
from pathlib import Path
from typing import Any

from batchlab.core.storage import write_atomically
from batchlab.kit.variant import Variant
from batchlab.readers.documents import validate
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, parse_json, read_bytes

FORMAT = 1
_KIND = "interview"


class Progress:
    def __init__(self, path: Path, student: str | None) -> None:
        self.path, self._student = path, student
        self._labs: dict[str, dict[str, Any]] = {}
        if not os.path.lexists(path):
            return
        saved = parse_json(read_bytes(path, MIB), str(path))
        if not isinstance(saved, dict) or saved.get("kind") != _KIND:
            raise InputError(path, "this is no saved interview. Name another file with --progress.")
        validate(saved, "interview", str(path), {})
        self._labs = saved["labs"]

    def open(self, variant: Variant, *, restart: bool) -> None:
        lab = self._labs.get(variant.lab.name)
        if restart or not lab:
            self._labs[variant.lab.name] = {"case": variant.digest, "answers": {}}
        elif lab["case"] != variant.digest:
            raise InputError(
                self.path,
                f"its {variant.lab.name} answers are for another student's case, or one that has "
                "since changed. Name another file with --progress, or pass --restart.",
            )

    def answers(self, variant: Variant) -> dict[str, str | None]:
        """None marks a question that was passed over."""
        answers: dict[str, str | None] = self._labs[variant.lab.name]["answers"]
        return answers

    def record(self, variant: Variant, name: str, typed: str | None) -> None:
        self.answers(variant)[name] = typed
        saved = {"format": FORMAT, "kind": _KIND, "student": self._student, "labs": self._labs}
        write_atomically(self.path, json.dumps(saved, indent=2).encode() + b"\n")
