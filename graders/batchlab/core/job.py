"""What a replay is asked to do."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchlab.core.script_run import Limits, ScriptRun


class Job(NamedTuple):
    files: Mapping[str, bytes]
    """The submission, without its result files."""
    work_dir: str
    input_path: str
    input: bytes
    limits: Limits
    first: Sequence[str] = ()
    """The scripts that run before the other top-level ones."""
    results: Mapping[str, Sequence[str]] = {}
    """Each result file, and the labels that mark it in standard output."""
    own_results: Mapping[str, bytes] = {}
    """The student's own result files, for scripts that cannot run without them."""
    skip: Sequence[str] = ()
    origin: Path | None = None
    """Where the submission really is. A script that names this folder gets the copy."""
    fork: bool = True
    repeat: int = 0
    """Tells a deliberate second run from the first, which may have been kept."""


Replayer = Callable[[Job], list[ScriptRun]]
