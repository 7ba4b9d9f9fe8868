"""The files of a new submission, of a solved one, and of a new course."""

import json
import secrets
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from batchlab.core.lab import Edit, Lab
from batchlab.core.storage import files_in, write_atomically, write_folder
from batchlab.core.task import Sandbox
from batchlab.course import settings as courses
from batchlab.sandbox.replay import replay
from batchlab_reference.errors import InputError

HANDOUT = "handout.md"


def starter(lab: Lab[Any], workload: bytes) -> dict[str, bytes]:
    handout = {HANDOUT: (lab.folder / HANDOUT).read_bytes()}
    return {**handout, **files_in(lab.folder / "starter"), **lab.inputs(workload)}


def solution(lab: Lab[Any], workload: bytes, edits: Iterable[Edit] = ()) -> dict[str, bytes]:
    """The reference's scripts, and the results of running them on the workload."""
    scripts = files_in(lab.solution)
    for edit in edits:
        scripts[edit.file] = edit.applied_to(scripts[edit.file].decode()).encode()
    results = lab.solve(workload, scripts, partial(replay, sandbox=Sandbox.REDIRECT))
    return dict(sorted((scripts | results).items()))


def create_course(folder: Path, name: str, labs: Iterable[Lab[Any]]) -> None:
    settings = f"format: 1\nname: {json.dumps(name, ensure_ascii=False)}\n"
    files = {courses.SETTINGS: settings.encode(errors="replace")}
    for lab in labs:
        files[f"{lab.name}/{lab.input_name}"] = (lab.folder / lab.input_name).read_bytes()
        # The bundled rubric keeps `award`, since stored rubrics take from it what they leave out.
        rubric = (lab.folder / courses.RUBRIC).read_bytes()
        rubric = rubric.replace(b"\nno_script: award", b"\nno_script: review")
        files[f"{lab.name}/{courses.RUBRIC}"] = rubric
    if not name.strip():
        raise InputError("--name", "a course needs a name.")
    if taken := [file for file in (*files, courses.SECRET) if (folder / file).exists()]:
        raise InputError(folder, f"{taken[0]} is there already, so nothing was written.")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = f"{courses.SECRET}\n".encode()
    write_folder(folder, files)
    write_atomically(folder / courses.SECRET, f"{secrets.token_hex(32)}\n".encode(), mode=0o600)
