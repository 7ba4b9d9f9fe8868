"""The result files that the reference's scripts write."""

from collections.abc import Mapping

from batchlab.core.model import GraderError, Limits, Sandbox
from batchlab.labs.batching.results import INPUT_PATH, RESULT_NAMES, WORK_DIR
from batchlab.sandbox.job import Job
from batchlab.sandbox.replay import replay

_ORDER = ("static.py", "continuous.py", "arrivals.py", "cost.py", "tune.py")
_LIMITS = Limits(seconds=600, memory_mb=4096, output_mb=16, disk_mb=64, processes=64)


def solve(workload: bytes, scripts: Mapping[str, bytes]) -> dict[str, bytes]:
    results = dict.fromkeys(RESULT_NAMES, ())
    job = Job(scripts, WORK_DIR, INPUT_PATH, workload, _ORDER, results, _LIMITS)
    written: dict[str, bytes] = {}
    for run in replay(job, Sandbox.REDIRECT):
        if run.failed:
            raise GraderError(f"the reference's {run.trouble(_LIMITS, scripts)}")
        written |= {name: data.replace(b"\r\n", b"\n") for name, data in run.files.items()}
    return written
