"""`batchlab probe gpu`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli import _probe_files as files
from batchlab_reference.formats.text import MIB, read_bytes


def command(
    out: Annotated[Path, typer.Option(metavar="FILE.json", help="Write the measurements here.")],
    device: Annotated[
        str | None,
        typer.Option(metavar="cpu|cuda[:N]", help="Default: a GPU if there is one, else the CPU."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer samples, in seconds.")] = False,
    only: Annotated[
        str, typer.Option(metavar="SECTIONS", help="What to measure.")
    ] = "matmul,memory,transfer,launch",
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Compare with an earlier run.")
    ] = None,
    plot: files.Plot = None,
    force: files.Force = False,
) -> None:
    """Measure matrix products, memory, transfers and kernel launches."""
    from batchlab.core.storage import write_atomically
    from batchlab.core.text import printable
    from batchlab.tools import probe_tables
    from batchlab_reference.formats.gpu_probe import FAILED, dump_probe, parse_probe
    from batchlab_reference.probes.gpu import probe_gpu

    sections = only.lower().replace(",", " ").split()
    files.check([out], plot, baseline, force)
    before = parse_probe(read_bytes(baseline, 16 * MIB), str(baseline)) if baseline else None

    try:
        probe = probe_gpu(device, quick=quick, only=sections, on_start=_show_progress)
    finally:
        _show_progress("")
    lines = [*probe_tables.device_lines(probe)]
    if before:
        lines += probe_tables.comparison_lines(probe, before)
    print(*map(printable, lines), sep="\n")
    write_atomically(out, dump_probe(probe))
    print(f"\nWrote {out}.")
    if plot:
        from batchlab.tools import probe_plots

        write_atomically(plot, probe_plots.device_plot(probe, plot.suffix[1:].lower()))
        print(f"Wrote {plot}.")
    if any(one.status == FAILED for one in probe.skipped):
        raise typer.Exit(1)


def _show_progress(work: object) -> None:
    if sys.stderr.isatty():
        print(f"\r{work!s:60}\r", end="", file=sys.stderr, flush=True)
