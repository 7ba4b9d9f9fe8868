"""Slots, the queue and KV memory over time."""

import io
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from batchlab.tools.simulation_files import PLOT_MARK
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import Moment

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#e69f00", "#009e73", "#555555"


def plot(moments: Sequence[Moment], end_ms: float, settings: Settings, kind: str) -> bytes:
    """`kind` is png or svg."""
    times, decoding, prefilling, waiting, kv_tokens = zip(
        *moments, Moment(end_ms, 0, 0, 0, 0), strict=True
    )
    seconds = [time / 1000 for time in times]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    slots, queue, memory = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
    figure.suptitle(f"Simulated {'static' if settings.static else 'continuous'} batching")

    labels, colours = ("decoding", "prefilling"), (_BLUE, _ORANGE)
    slots.stackplot(seconds, decoding, prefilling, labels=labels, colors=colours, step="post")
    slots.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    queue.fill_between(seconds, waiting, step="post", color=_GREY, linewidth=0)
    memory.fill_between(seconds, kv_tokens, step="post", color=_GREEN, linewidth=0)
    _finish(slots, "Slots in use", settings.max_num_seqs)
    _finish(queue, "Waiting", settings.max_queue)
    _finish(memory, "KV tokens", settings.kv_tokens)
    memory.set(xlabel="Time, s", xlim=(seconds[0], seconds[-1]))

    image = io.BytesIO()
    # With no date and a fixed salt, the same run gives the same bytes.
    with rc_context({"svg.hashsalt": PLOT_MARK}):
        metadata = {"Description": PLOT_MARK, "Date": None}
        figure.savefig(image, format=kind, dpi=120, metadata=metadata)
    return image.getvalue()


def _finish(axes: Axes, label: str, limit: int | None) -> None:
    top = max(axes.get_ylim()[1], 1)
    # A limit far above the load would flatten the curve.
    if limit and limit <= 2 * top:
        axes.axhline(limit, color="black", linestyle="--", linewidth=1)
        top = max(top, 1.08 * limit)
    axes.set(ylabel=label if limit is None else f"{label}\n(limit {limit:,})", ylim=(0, top))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
