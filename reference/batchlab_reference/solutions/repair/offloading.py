"""The hidden case for the offloaded experts: steps of a few tokens, and now and then a long one."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from batchlab_reference.engine.model import Array
from batchlab_reference.solutions.engine import kernels, sources
from batchlab_reference.solutions.engine.suite import Suite, in_process
from batchlab_reference.solutions.engine.trace import Reply
from batchlab_reference.solutions.repair import defects

_TOLERANCE = 0.2
"""bfloat16 is off by up to 0.04 here, and each defect by 0.8 or more."""


class Traffic(NamedTuple):
    prefetches: int
    gpu_tokens: int
    fewest_for_an_upload: int

    @classmethod
    def of(cls, reply: Reply) -> "Traffic":
        events = reply.events
        after_uploads = [b[1] for a, b in pairwise(events) if (a[0], b[0]) == ("upload", "launch")]
        return cls(
            sum(kind == "prefetch" for kind, _ in events),
            sum(count for kind, count in events if kind == "launch"),
            min(after_uploads, default=10**9),
        )


class Offloading:
    def __init__(self, suite: Suite) -> None:
        files = sources.files((*defects.GIVEN, "harness.py"), suite.changes)
        self._right = sources.Modules(files | defects.engine(suite.changes))
        model, draw = self._right["device"].quantized(suite.model(7)), suite.draw_for("offload")
        sizes = [(1, 2, 3, 1, 40, 2, 6, 12, 1, 20)[n % 10] for n in range(30)]
        steps = [kernels.clear_rows(model, draw, size) for size in sizes]
        last, x = model.layers[-1], np.concatenate(steps)
        self._out: Array = self._right["slow"].mix(x, last.router, last.mlps, model.config.top_k)
        case = {"steps": [step.tolist() for step in steps], "dtype": "float32"}
        self.job: dict[str, Any] = suite.job(7, "offload.OffloadedExperts")
        self.job |= {"use": "offloaded", "cases": [case]}

    def is_right(self, reply: Reply) -> bool:
        return kernels.wrong_at(reply.out, self._out, _TOLERANCE) is None

    def of_the_right_engine(self) -> Traffic:
        return Traffic.of(in_process(self._right, self.job)[0])
