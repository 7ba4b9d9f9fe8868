"""A run as one page that needs no network. The scripts in parts/ draw it from the data."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template

from batchlab_reference.timeline.lanes import Lanes
from batchlab_reference.timeline.record import Run

_SCRIPTS = "run.js", "lanes.js", "step.js", "targets.js", "controls.js"


def page(run: Run) -> bytes:
    """Any text in the run stays text, and a run that makes no sense is drawn as it is."""
    lanes = Lanes(run)
    data = run._asdict() | {
        "fault": run.fault and run.fault._asdict(),
        "steps": [
            (round(step.start_ms, 3), round(step.end_ms, 3), tokens, step.used_blocks, step.replica)
            for step, tokens in zip(run.steps, lanes.tokens, strict=True)
        ],
        "requests": [
            lane.request._asdict()
            | {
                "replica": lane.replica,
                "spans": [
                    span._replace(start_ms=round(span.start_ms, 3), end_ms=round(span.end_ms, 3))
                    for span in lane.spans
                ],
            }
            for lane in lanes.lanes
        ],
    }
    frame, style, script = _read("frame.html"), _read("style.css"), "".join(map(_read, _SCRIPTS))
    # Without a "<", no text can end the element that holds it.
    text = json.dumps(data, separators=(",", ":"), default=list).replace("<", "\\u003c")
    hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(frame).substitute(style=style, script=script, hash=hash, data=text).encode()


def _read(name: str) -> str:
    return Path(__file__).with_name("parts").joinpath(name).read_text("utf-8")
