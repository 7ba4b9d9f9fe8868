"""What every plot shares. Commands import this module, so it imports matplotlib late."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from batchlab.core.storage import write_atomically

PROBE_MARK, SIMULATION_MARK = "batchlab probe", "batchlab simulate"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = BLUE, ORANGE, GREEN, PINK, GREY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#555555"


@contextmanager
def drawing(
    path: Path, mark: str, title: str, size: tuple[float, float] = (9, 6.5)
) -> Iterator[Any]:
    """A figure, which is saved to `path` when the block ends."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=size, layout="constrained"), io.BytesIO()
    figure.suptitle(title, parse_math=False)
    yield figure
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    # With no date and a fixed salt, the same run gives the same bytes.
    with rc_context({"svg.hashsalt": mark}):
        metadata = {"Description": mark, "Date": None}
        figure.savefig(image, format=path.suffix[1:].lower(), dpi=120, metadata=metadata)
    write_atomically(path, image.getvalue())
