"""The files of a new submission, of a solved one, and of a new course."""

import json
import secrets
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from batchlab.core.lab import Edit, Lab
from batchlab.core.storage import write_atomically, write_folder
from batchlab.core.task import Sandbox
from batchlab.course import settings as courses
from batchlab.sandbox.replay import replay
from batchlab_reference.errors import InputError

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


def create_course(folder: Path, name: str, labs: Iterable[Lab[Any]]) -> None:
    settings = f"format: 1\nname: {json.dumps(name, ensure_ascii=False)}\n"
    files = {courses.SETTINGS: settings.encode(errors="replace")}
    for lab in labs:
        for file in (lab.input_name, courses.RUBRIC):
            files[f"{lab.name}/{file}"] = (lab.folder / file).read_bytes()
    if not name.strip():
        raise InputError("--name", "a course needs a name.")
    if taken := [file for file in (*files, courses.SECRET) if (folder / file).exists()]:
        raise InputError(folder, f"{taken[0]} is there already, so nothing was written.")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = f"{courses.SECRET}\n".encode()
    write_folder(folder, files)
    write_atomically(folder / courses.SECRET, f"{secrets.token_hex(32)}\n".encode(), mode=0o600)
