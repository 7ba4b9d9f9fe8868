"""Making the lab's fixed paths lead to where the files really are."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

INSIDE = Path(__file__).resolve().parent / "inside"


def redirection(paths: Mapping[str, str], *untouched: Path) -> dict[str, str]:
    """The environment in which Python maps each path to its value."""
    # A submission may hold the interpreter, or the temporary folder that its copy is in.
    kept = {place.as_posix(): place.as_posix() for place in (Path(sys.prefix), *untouched)}
    lines = [line for pair in {**kept, **paths}.items() for line in pair]
    return {"PYTHONPATH": str(INSIDE), "BATCHLAB_PATHS": "\n".join(lines)}


def rewrite(data: bytes, paths: Mapping[str, str]) -> bytes:
    """Replace whole paths, and the start of longer ones, in a file's text."""
    encoded = {os.fsencode(named): os.fsencode(real) for named, real in paths.items()}
    if not any(named in data for named in encoded):
        return data
    choices = b"|".join(map(re.escape, sorted(encoded, key=len, reverse=True)))
    # A dash before a path is part of a name, except in the shell's `${NAME:-/default}`.
    pattern = rb"(?:(?<![\w./~-])|(?<=:-))(?:" + choices + rb")(?![\w.-])"
    return re.sub(pattern, lambda found: encoded[found[0]], data)


def shell_for(script: bytes) -> str | None:
    """The shell that a script names, or bash, which people assume when they name none."""
    from shutil import which

    plain = re.match(rb"#!.*\bsh\b", script)
    choices = ("sh", "bash") if plain else ("bash", "sh")
    return next(
        filter(None, (which(name, path=os.defpath) or which(name) for name in choices)), None
    )
