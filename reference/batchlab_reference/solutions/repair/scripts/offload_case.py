"""Feeds steps of tokens to the offloaded experts, and shows how far each is off the slow way.

    batchlab run offload_case.py /path/to/your/folder

The steps are in case.json. A token is a number, which stands for one of `ROWS`.
"""

import copy
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

if __name__ == "__main__":
    sys.path[1:1] = sys.argv[1:]

from batchlab_reference.engine.model import Array, Config, random_model
from batchlab_reference.solutions.repair.scripts.device import Device, quantized

TOP_K = 2
LAYER = quantized(random_model(Config(1, 24, 1, 1, 1, 2, experts=10), 0)).layers[-1]
ROUTER = np.asarray(LAYER.router)
_DEVICE = Device(LAYER.mlps)
_DRAWN = np.random.RandomState(0).normal(size=(120, 24)).astype(np.float32)
_SCORES = np.sort(_DRAWN @ ROUTER)
ROWS = _DRAWN[_SCORES[:, -TOP_K] - _SCORES[:, -TOP_K - 1] > 0.01][:100]
"""Hidden states whose choice of experts has a margin, so that rounding cannot change it."""


def feed(kind: Any, case: dict[str, Any], outs: list[Array]) -> Device:
    device = copy.deepcopy(_DEVICE)
    mix = kind(device, case["lane"])
    for tokens in case["steps"]:
        outs.append(np.array(mix(ROWS[tokens], ROUTER, LAYER.mlps, TOP_K), float))
    return device


def run(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For a check: what each case's steps returned, up to any exception."""
    from batchlab_reference.solutions.repair.scripts.offload import OffloadedExperts

    replies: list[dict[str, Any]] = []
    for case in cases:
        outs: list[Array] = []
        replies.append(reply := dict[str, Any]())
        try:
            reply["events"] = feed(OffloadedExperts, case, outs).events
        except Exception as error:
            reply["error"] = f"{type(error).__name__}: {error}"[:200]
        reply["outs"] = [out.ravel().round(3).tolist() for out in outs]
    return replies


if __name__ == "__main__":
    from batchlab_reference.engine.slow import mix
    from batchlab_reference.solutions.repair.scripts.offload import OffloadedExperts

    case, outs = json.loads(Path(__file__).with_name("case.json").read_text()), list[Array]()
    print("gpu:", feed(OffloadedExperts, case, outs).events)
    for number, (tokens, out) in enumerate(zip(case["steps"], outs, strict=True), 1):
        off = np.abs(out - mix(ROWS[tokens], ROUTER, LAYER.mlps, TOP_K)).max(axis=1)
        print(f"step {number}: each token is off the slow way by {off.round(2).tolist()}")
