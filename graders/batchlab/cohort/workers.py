"""Sharing a cohort's uploads among workers, on this machine and on others."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from batchlab.cohort.grading import Graded, code_digest, grade_upload, unanswered
from batchlab.course.assignment import Assignment
from batchlab.intake.uploads import Upload
from batchlab.sandbox import bubblewrap
from batchlab_reference.errors import InputError

_ASK = """
try:
    from batchlab.cohort.workers import describe
    import xdist
except ImportError as error:
    channel.send({"missing": str(error)})
else:
    channel.send(describe(channel.receive()))
"""
_PATIENCE_SECONDS = 60


Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]


class Workers(NamedTuple):
    jobs: int
    """On this machine."""
    remotes: Sequence[str] = ()


def grade_all(
    assignment: Assignment,
    todo: Mapping[str, Upload],
    workers: Workers,
    save: Callable[[Graded], None],
    progress: Progress,
) -> None:
    waiting = dict(todo)
    with progress(len(todo)) as advance:

        def on_graded(graded: Graded) -> None:
            save(graded)
            del waiting[graded.entry.id]
            advance()

        local, uploads = min(workers.jobs, len(todo)), list(todo.values())
        if local <= 1 and not workers.remotes:
            for upload in uploads:
                on_graded(grade_upload(assignment, upload))
            return
        from batchlab.cohort.xdist_session import run_session

        said = run_session((assignment, uploads), ["popen"] * local + [*workers.remotes], on_graded)
    cause = f"its worker stopped without an answer ({said[:200]})."
    for upload in waiting.values():
        save(unanswered(assignment, upload, cause))


def describe(uploads: str) -> dict[str, object]:
    return {
        "code": code_digest(),
        "obstacle": bubblewrap.obstacle(),
        "sees": os.path.exists(uploads),
    }


def obstacles(specs: Sequence[str], uploads: Path) -> dict[str, str | None]:
    """Why each worker has no sandbox, if it has none. Raises if one cannot grade at all."""
    # Left to xdist, a bad worker hangs the run.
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
        hint = "Install this version of batchlab there, and name its Python with //python=PATH."
        raise InputError(source, f"{answer['missing']}. {hint}")
    if answer["code"] != code_digest():
        raise InputError(source, "the worker has another version of batchlab.")
    if not answer["sees"]:
        raise InputError(source, f"the worker needs {uploads} at the same path.")
    obstacle: str | None = answer["obstacle"]
    return obstacle
