"""What the probes measured, as PNG or SVG."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.axes import Axes

from batchlab.tools.plots import BLUE, COLOURS, PROBE_MARK, drawing
from batchlab.tools.probe_runs import Runs, by_load
from batchlab.tools.probe_tables import title
from batchlab.tools.simulation_sweep import FIGURES
from batchlab_reference.formats.gpu_probe import Measurement, Probe
from batchlab_reference.probes import curves


def device_plot(probe: Probe, path: Path) -> None:
    products = probe.select("matmul")
    wanted = (
        (_products, products),
        (_load, any(one.telemetry for one in products)),
        (_copies, probe.select("memory") + probe.select("transfer")),
        (_steps, probe.select("launch")),
    )
    panels = [draw for draw, has_data in wanted if has_data]
    across = 2 if len(panels) > 1 else 1
    down = max(-(-len(panels) // across), 1)
    with drawing(path, PROBE_MARK, title(probe), (2 + 4.5 * across, 4 * down)) as figure:
        for position, draw in enumerate(panels, start=1):
            draw(figure.add_subplot(down, across, position), probe)
        if not panels:
            figure.text(0.5, 0.5, "None of these sections applies to this device.", ha="center")


def serving_plot(runs: Runs, path: Path) -> None:
    loads, model = by_load(runs), next(iter(runs.values()))["model_id"]
    with drawing(path, PROBE_MARK, f"{model}: each seed, and their median") as figure:
        for axes, (key, label) in zip(figure.subplots(2, 2).flat, FIGURES.items(), strict=True):
            medians = {}
            for position, documents in enumerate(loads.values()):
                if values := [one[key] for one in documents if one[key] is not None]:
                    axes.plot([position] * len(values), values, "o", color=BLUE, alpha=0.5)
                    medians[position] = median(values)
            axes.plot(list(medians), list(medians.values()), color=BLUE)
            axes.set_xticks(range(len(loads)), [load for _, load in loads])
            axes.set(xlabel=next(iter(loads))[0], ylabel=label, ylim=(0, 1.05 * axes.get_ylim()[1]))


def _products(axes: Axes, probe: Probe) -> None:
    for dtype, colour in zip(probe.variants("matmul"), COLOURS, strict=False):
        found = probe.select("matmul", dtype)
        low = [one.work.rate_in(one.time.p75_ms) for one in found]
        high = [one.work.rate_in(one.time.p25_ms) for one in found]
        axes.fill_between(_sizes(found), low, high, color=colour, alpha=0.2, linewidth=0)
        if curve := curves.matmul_curve(probe, dtype):
            _line(axes, found, [one.rate for one in found], color=colour, label=dtype)
            axes.axhline(curve.plateau, color=colour, linestyle="--", linewidth=1)
    _finish(axes, "Matrix product: median and quartiles", "Rows", "TFLOPS")


def _load(axes: Axes, probe: Probe) -> None:
    limit = probe.device.power_limit_w
    for dtype, colour in zip(probe.variants("matmul"), COLOURS, strict=False):
        found = [one for one in probe.select("matmul", dtype) if one.telemetry]
        seen = [one.telemetry for one in found if one.telemetry]
        if not seen:
            continue
        busy = [one.utilization_pct for one in seen]
        _line(axes, found, busy, color=colour, linestyle=":", label=f"{dtype} busy")
        power = [one.power_w and one.power_w * (100 / limit if limit else 1) for one in seen]
        _line(axes, found, power, color=colour, label=f"{dtype} power")
    unit = "% of the time, % of the power limit" if limit else "% of the time, W"
    _finish(axes, "Utilisation and power", "Rows", unit)


def _copies(axes: Axes, probe: Probe) -> None:
    found = probe.select("memory") + probe.select("transfer")
    names = [
        "memory, read\nand written" if one.work.section == "memory" else one.work.variant
        for one in found
    ]
    bars = axes.bar(names, [one.rate for one in found], color=BLUE, width=0.5)
    axes.bar_label(bars, fmt="{:,.1f}")
    axes.set(title="Memory and transfer", ylabel="GB/s")


def _steps(axes: Axes, probe: Probe) -> None:
    for variant, colour in zip(probe.variants("launch"), COLOURS, strict=False):
        found = probe.select("launch", variant)
        _line(axes, found, [one.time.median_ms for one in found], color=colour, label=variant)
    _finish(axes, "A decode-like step", "Batch", "Median time, ms")


def _sizes(found: Sequence[Measurement]) -> list[int]:
    return [one.work.size for one in found]


def _line(axes: Axes, found: Sequence[Measurement], values: Sequence[Any], **style: Any) -> None:
    axes.plot(_sizes(found), values, marker="o", markersize=4, **style)


def _finish(axes: Axes, heading: str, across: str, up: str) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set(title=heading, xlabel=across, ylabel=up, ylim=(0, None))
    axes.legend(frameon=False)
