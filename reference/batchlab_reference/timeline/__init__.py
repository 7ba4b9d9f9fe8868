"""A run of any engine, drawn: `page(run)` for a browser, and `chrome_trace(run)` for Perfetto."""

from batchlab_reference.timeline.chrome import chrome_trace
from batchlab_reference.timeline.drawing import page
from batchlab_reference.timeline.record import Chunk, Fault, Request, Run, Step

__all__ = ["Chunk", "Fault", "Request", "Run", "Step", "chrome_trace", "page"]
