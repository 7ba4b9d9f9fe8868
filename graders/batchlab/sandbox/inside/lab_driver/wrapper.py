"""What `python` means inside run.sh: each script gets its own time limit and its own record.

A crash is recorded and then hidden from the shell, so that under `set -e` it costs only the steps
that need the script. A deliberate exit code is passed on.
"""

import json
import marshal
import os
import sys

from . import workspace
from .clock import Clock
from .process import Capture, Spawned, supervise


def main() -> None:
    scratch, *arguments = sys.argv[1:]
    command = [sys.executable, *arguments]
    named = [argument for argument in arguments if not argument.startswith("-")]
    if not named or not named[0].endswith(".py"):
        os.execv(sys.executable, command)
    script = os.path.basename(named[0])
    with open(os.path.join(scratch, "job"), "rb") as file:
        job = marshal.load(file)

    def record(**event: object) -> None:
        with open(os.path.join(scratch, "log"), "a") as log:
            log.write(json.dumps({"script": script, **event}) + "\n")

    crashed = script in job["skip"]
    if not crashed:
        record()  # Any line in the log restarts run.sh's own clock.
        capture = Capture(os.path.join(scratch, f"stderr-{os.getpid()}"))
        process = Spawned(command, None, capture.fd, own_session=False)
        clock = Clock(process.pid)

        def overrun() -> str:
            clock.tick()
            return clock.overrun(job["limits"]["seconds"])

        code, limit = supervise(process, overrun)
        errors = capture.take()
        sys.stderr.buffer.write(errors)
        record(code=code, limit=limit, stderr=errors[-4000:].decode(errors="replace"))
        crashed = bool(limit) or code < 0 or (code == 1 and b'  File "' in errors)
        if not crashed:
            sys.exit(code)
    for name, data in job["own_results"].items():
        workspace.fill(os.path.join(job["work"], name), data)
