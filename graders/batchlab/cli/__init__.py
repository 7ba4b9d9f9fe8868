"""The `batchlab` command. Each subcommand is a module with a `command`."""

import importlib
import io
import pkgutil
import sys
from typing import Annotated

import typer

from batchlab.core.errors import describe
from batchlab_reference.errors import InputError

WRONG_CALL = 2
OUR_FAULT = 3


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("batchlab", version("batchlab"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Check, grade and write labs on LLM serving."""


def build(wanted: str = "") -> typer.Typer:
    """If `wanted` names a command, the others are not imported."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]
    for name in [wanted] if wanted in names else names:
        module = importlib.import_module(f"{__name__}.{name}")
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name)
        else:
            app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build(*sys.argv[1:2])(prog_name="batchlab")
    except InputError as error:
        print(f"batchlab: {error}", file=sys.stderr)
        sys.exit(WRONG_CALL)
    except Exception as error:
        # An uncaught exception would exit with 1, which means that the student's work failed.
        print(f"batchlab: could not finish: {describe(error)}", file=sys.stderr)
        sys.exit(OUR_FAULT)
