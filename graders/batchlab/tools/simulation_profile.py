"""Profiles: the cost of a step, as YAML."""

import hashlib
from pathlib import Path

from batchlab.core.storage import FIXTURES
from batchlab.readers.documents import read_document
from batchlab_reference.errors import InputError
from batchlab_reference.simulator.cost import Experts, StepCost

FORMAT = 1
DEFAULT = FIXTURES / "profiles" / "default.yaml"

_FITTED = ("step_ms", "prefill_ms_per_token", "decode_ms_per_request", "context_ms_per_token")


def read(path: Path | None) -> StepCost:
    document = read_document(path or DEFAULT, "profile")
    del document["format"]
    experts = Experts(**document.pop("experts")) if "experts" in document else None
    if experts and experts.active > experts.total:
        raise InputError(path, "experts: active is more than total.")
    cost = StepCost(**document, experts=experts)
    if cost.is_instant:
        raise InputError(path, "a step would take under a microsecond. Raise step_ms.")
    return cost


def dump(cost: StepCost, origin: str) -> bytes:
    # YAML 1.1 readers take `1e-05` for text, so the decimals are written out.
    values = (f"{key}: {getattr(cost, key):.12f}".rstrip("0").rstrip(".") for key in _FITTED)
    body = "\n".join([f"# {origin}", f"format: {FORMAT}", *values, ""]).encode()
    return _seal(body) + b"\n" + body


def is_unedited(data: bytes) -> bool:
    seal, _, body = data.partition(b"\n")
    return seal == _seal(body)


def _seal(body: bytes) -> bytes:
    return f"# Written by batchlab calibrate ({hashlib.sha256(body).hexdigest()[:8]}).".encode()
