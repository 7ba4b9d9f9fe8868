"""The files of a new submission and of a solved one."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from batchlab.core.lab import Edit, Lab
from batchlab.core.task import Sandbox
from batchlab.sandbox.replay import replay

HANDOUT = "handout.md"


def starter(lab: Lab[Any], workload: bytes) -> dict[str, bytes]:
    handout = {HANDOUT: (lab.folder / HANDOUT).read_bytes()}
    return {**handout, **lab.starter(workload), **lab.inputs(workload)}


def solution(lab: Lab[Any], workload: bytes, edits: Iterable[Edit] = ()) -> dict[str, bytes]:
    """The reference's scripts, and the results of running them on the workload."""
    scripts = lab.scripts(workload)
    for edit in edits:
        scripts[edit.file] = edit.applied_to(scripts[edit.file].decode()).encode()
    results = lab.solve(workload, scripts, partial(replay, sandbox=Sandbox.REDIRECT))
    return dict(sorted((scripts | results).items()))
