"""Checking a remote worker before it is given work. Left to xdist, a bad one hangs the run."""

import os
from collections.abc import Sequence
from pathlib import Path

from batchlab.cohort.grading import code_digest
from batchlab.sandbox import bubblewrap
from batchlab_reference.errors import InputError

_ASK = """
try:
    from batchlab.cohort.remote import describe
    import xdist
except ImportError as error:
    channel.send({"missing": str(error)})
else:
    channel.send(describe(channel.receive()))
"""
_PATIENCE_SECONDS = 60


def describe(uploads: str) -> dict[str, object]:
    return {
        "code": code_digest(),
        "obstacle": bubblewrap.obstacle(),
        "sees": os.path.exists(uploads),
    }


def obstacles(specs: Sequence[str], uploads: Path) -> dict[str, str | None]:
    """Why each worker has no sandbox, if it has none. Raises if one cannot grade at all."""
    return {f"--tx {spec}": _obstacle(spec, uploads) for spec in specs}


def _obstacle(spec: str, uploads: Path) -> str | None:
    import execnet

    source, address = f"--tx {spec}", spec.partition("*")[2] if spec[:1].isdigit() else spec
    if not address.startswith(("ssh=", "popen")):
        raise InputError(source, "use ssh=HOST. A socket worker has no authentication.")
    group = execnet.Group()
    try:
        channel = group.makegateway(address).remote_exec(_ASK)
        channel.send(str(uploads))
        answer = channel.receive(_PATIENCE_SECONDS)
    except Exception as error:
        cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
        raise InputError(source, f"the worker cannot be reached or started ({cause}).") from None
    finally:
        group.terminate(5)
    if "missing" in answer:
        hint = "Install batchlab there, and name its interpreter with //python=PATH."
        raise InputError(source, f"{answer['missing']}. {hint}")
    if answer["code"] != code_digest():
        raise InputError(source, "the worker has another version of batchlab.")
    if not answer["sees"]:
        raise InputError(source, f"the worker needs {uploads} at the same path.")
    obstacle: str | None = answer["obstacle"]
    return obstacle
