"""The files that a rule hands to the student with its message, such as a drawing of a run."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from batchlab.core.rules import GraderError
from batchlab.core.storage import PRIVATE, digest, write_atomically
from batchlab_reference.errors import InputError

MAX_BYTES = 2_000_000
"""Of one step's files together. A cohort keeps them for every student."""


def that_fit(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Their size can follow from a student's work, so it must not change a verdict."""
    kept, room = {}, MAX_BYTES
    for name, data in files.items():
        if not (re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII) and isinstance(data, bytes)):
            raise GraderError(f"`files` maps plain file names to bytes, and {name!r} does not.")
        if len(data) <= room:
            kept[name], room = data, room - len(data)
    return kept


def cache_for(submission: Path) -> Path:
    """A check never changes the submission's own folder."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.path.abspath(cache), "batchlab", digest([os.path.realpath(submission)])[:12])


def save(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """In place of the last check's. Returns the lines that say where they are."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if files:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, data in files.items():
            write_atomically(folder / name, data, PRIVATE)
    except (OSError, InputError):
        advice = "Set XDG_CACHE_HOME to a folder that you can write in."
        return [f"This check's files could not be saved in {folder}. {advice}"]
    return [f"Open {(folder / name).as_uri()}" for name in files if name.endswith(".html")]
