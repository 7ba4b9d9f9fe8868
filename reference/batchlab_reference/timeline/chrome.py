"""A run in Chrome's Trace Event Format, which Perfetto opens."""

import json

from batchlab_reference.timeline.record import Run


def chrome_trace(run: Run) -> bytes:
    events = [
        {"name": "step", "ph": "X", "pid": step.replica or 0, "tid": 0}
        | {"ts": 1000 * step.start_ms, "dur": 1000 * (step.end_ms - step.start_ms)}
        for step in run.steps
    ]
    return json.dumps({"traceEvents": events}).encode()
