"""Measure your own GPU, CPU or server."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli import _lists as options
from batchlab.cli import _probe_serving
from batchlab.cli._options import option
from batchlab.cli._plots import (
    check_probe_outputs,
    device_plot,
)
from batchlab.cli._tables import baseline_lines, device_lines
from batchlab.core.storage import write_atomically
from batchlab.core.text import printable
from batchlab_reference.formats.gpu_probe import SECTIONS, dump_probe, parse_probe
from batchlab_reference.formats.text import MIB, read_bytes
from batchlab_reference.probes.gpu import probe_gpu

command = typer.Typer(help=__doc__, no_args_is_help=True, rich_markup_mode=None)
command.command("serving")(_probe_serving.command)


@command.command()
def gpu(
    out: Annotated[Path, option("FILE.json", "Write the measurements here.")],
    device: Annotated[
        str | None, option("cpu|cuda[:N]", "Measure this. The default is a GPU, or else the CPU.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Take fewer samples.")] = False,
    only: Annotated[str, option("SECTIONS", "Measure only these sections.")] = ",".join(SECTIONS),
    baseline: Annotated[Path | None, option("FILE.json", "Compare with an earlier run.")] = None,
    plot: options.Plot = None,
    force: options.Force = False,
) -> None:
    """Measure matrix products, memory, transfers and kernel launches."""
    sections = only.lower().replace(",", " ").split()
    check_probe_outputs([out], plot, baseline, force, "Choose another name")
    before = parse_probe(read_bytes(baseline, 16 * MIB), str(baseline)) if baseline else None

    try:
        probe = probe_gpu(device, quick=quick, only=sections, on_start=_show_progress)
    finally:
        _show_progress("")
    lines = [*device_lines(probe)]
    if before:
        lines += baseline_lines(probe, before)
    print(*map(printable, lines), sep="\n")
    write_atomically(out, dump_probe(probe))
    print(f"\nWrote {out}.")
    if plot:
        device_plot(probe, plot)
        print(f"Wrote {plot}.")
    if any(one.status == "failed" for one in probe.skipped):
        raise typer.Exit(1)


def _show_progress(work: object) -> None:
    if sys.stderr.isatty():
        print(f"\r{work!s:60}\r", end="", file=sys.stderr, flush=True)
