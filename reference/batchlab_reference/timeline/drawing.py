"""A run as one page that needs no network."""

import html

from batchlab_reference.timeline.record import Run


def page(run: Run) -> bytes:
    """Any text in the run stays text, and a run that makes no sense is drawn as it is."""
    said = [
        run.title,
        *run.notes,
        *([run.fault.message] if run.fault else []),
        *map(str, run.steps),
    ]
    body = "".join(f"<p>{html.escape(text)}</p>" for text in said)
    return f'<!doctype html><meta charset="utf-8">{body}'.encode(errors="replace")
