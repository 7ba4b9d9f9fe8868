"""Slots, the queue and KV memory over time."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from batchlab.tools.plots import BLUE, GREEN, GREY, ORANGE, SIMULATION_MARK, drawing
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import Moment


def plot(moments: Sequence[Moment], end_ms: float, settings: Settings, path: Path) -> None:
    end = Moment(end_ms, 0, 0, 0, 0)
    times, decoding, prefilling, waiting, kv_tokens = zip(*moments, end, strict=True)
    seconds = [time / 1000 for time in times]
    ranks = settings.data_parallel_size
    title = f"Simulated {'static' if settings.static else 'continuous'} batching"
    with drawing(path, SIMULATION_MARK, title) as figure:
        slots, queue, memory = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
        labels, colours = ("decoding", "prefilling"), (BLUE, ORANGE)
        slots.stackplot(seconds, decoding, prefilling, labels=labels, colors=colours, step="post")
        slots.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
        queue.fill_between(seconds, waiting, step="post", color=GREY, linewidth=0)
        memory.fill_between(seconds, kv_tokens, step="post", color=GREEN, linewidth=0)
        _finish(slots, "Slots in use", settings.max_num_seqs * ranks)
        _finish(queue, "Waiting", settings.max_queue and settings.max_queue * ranks)
        _finish(memory, "KV tokens", settings.kv_tokens and settings.kv_tokens * ranks)
        memory.set(xlabel="Time, s", xlim=(seconds[0], seconds[-1]))


def _finish(axes: Axes, label: str, limit: int | None) -> None:
    top = max(axes.get_ylim()[1], 1)
    # A limit far above the load would flatten the curve.
    if limit and limit <= 2 * top:
        axes.axhline(limit, color="black", linestyle="--", linewidth=1)
        top = max(top, 1.08 * limit)
    axes.set(ylabel=label if limit is None else f"{label}\n(limit {limit:,})", ylim=(0, top))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
