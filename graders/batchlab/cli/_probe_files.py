"""What the probes share: care for their outputs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli._engine import check_outputs
from batchlab_reference.errors import InputError

Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the figures, as PNG or SVG.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")]


def check(
    results: Sequence[Path],
    plot: Path | None,
    source: Path | None,
    force: bool,
    advice: str = "Choose another name",
) -> None:
    """Before minutes of measuring. Claims may rest on an earlier result, so even ours is kept."""
    from batchlab.tools.probe_tables import is_plot

    if plot and plot.suffix.lower() not in (".png", ".svg"):
        raise InputError(plot, "a plot's name ends in .png or .svg.")
    for path in filter(None, (*results, plot)):
        folder = next(one for one in path.absolute().parents if os.path.exists(one))
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(path, f"the file cannot be written, as {folder} takes no files.")
    for path in results:
        if os.path.isfile(path) and path.stat().st_size and not force:
            raise InputError(path, f"this file exists, and is kept. {advice}, or pass --force.")
    check_outputs([*((path, bool) for path in results), (plot, is_plot)], [source], force)
