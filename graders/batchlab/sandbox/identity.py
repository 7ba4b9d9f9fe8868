"""When two replays are the same one."""

import os
import site
import sys
from functools import cache

from batchlab.core.job import Job
from batchlab.core.storage import digest, source_digest
from batchlab.core.task import Sandbox
from batchlab.sandbox.paths import INSIDE


def replay_key(job: Job, sandbox: Sandbox) -> str:
    """Points and tolerances play no part, so a change of rubric reuses every replay."""
    settings = (job.work_dir, job.input_path, job.first, job.results, job.limits, job.skip)
    files = (
        part for group in (job.files, job.own_results) for pair in group.items() for part in pair
    )
    return digest([runtime(), sandbox, repr(settings), str(job.repeat), job.input, *files])


@cache
def runtime() -> str:
    """The driver, the interpreter and its packages. Installing NumPy can mend a script."""
    folders = [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
    packages = [name for f in folders for name in os.listdir(f) if name.endswith(".dist-info")]
    return digest([source_digest(INSIDE.parent), sys.version, *sorted(packages)])
