"""Measure your own GPU, CPU or server."""

import typer

from batchlab.cli import _probe_gpu, _probe_serving

command = typer.Typer(help=__doc__, no_args_is_help=True, rich_markup_mode=None)
command.command("gpu")(_probe_gpu.command)
command.command("serving")(_probe_serving.command)
