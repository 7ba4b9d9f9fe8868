"""Several of the harness's jobs in one sandbox, whose reply has room only for rounded numbers."""

from typing import Any

import numpy as np

from batchlab_reference.solutions.engine.scripts.harness import run as run_one


def run(jobs: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    found = [run_one(job) for job in jobs]
    for reply in (reply for replies in found for reply in replies):
        reply |= {name: np.round(reply[name], 4) for name in ("out", "pool") if name in reply}
    return found
