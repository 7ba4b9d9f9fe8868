"""What a replay is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchlab.core.model import Limits


@dataclass(frozen=True)
class Job:
    files: Mapping[str, bytes]
    """The submission, without its result files."""
    work_dir: str
    input_path: str
    input: bytes
    first: Sequence[str]
    """The scripts that run before the other top-level ones."""
    results: Mapping[str, Sequence[str]]
    """Each result file, and the labels that mark it in standard output."""
    limits: Limits
    loans: Mapping[str, bytes] = field(default_factory=dict)
    """The student's own result files, for scripts that cannot run without them."""
    skip: Sequence[str] = ()
    origin: Path | None = None
    """Where the submission really is. A script that names this folder gets the copy."""
    private: Sequence[Path] = ()
    fork: bool = True
    repeat: int = 0
    """Tells a deliberate second run from the first, which may have been kept."""
