"""The `batchlab` command. Each subcommand is a module that imports what it needs when it runs."""

import importlib
import io
import pkgutil
import sys
from typing import TYPE_CHECKING

from batchlab.cli._checks import run_checks
from batchlab_reference.formats.text import InputError

if TYPE_CHECKING:
    import typer

WRONG_CALL = 2
OUR_FAULT = 3


def build() -> "typer.Typer":
    import typer

    app = typer.Typer(
        help="Assessment and grading for LLM serving.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{found.name}")
            if isinstance(module.command, typer.Typer):
                app.add_typer(module.command, name=found.name)
                continue
            settings = getattr(module, "CONTEXT", None)
            app.command(found.name, context_settings=settings)(module.command)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        match sys.argv[1:]:
            # Students run this again and again, and the parser would add a third to its time.
            case ["check", *folder] if len(folder) < 2 and not "".join(folder).startswith("-"):
                sys.exit(run_checks([f"--submission={name}" for name in folder]))
            case _:
                build()(prog_name="batchlab")
    except InputError as error:
        print(f"batchlab: {error}", file=sys.stderr)
        sys.exit(WRONG_CALL)
    except Exception as error:
        # An uncaught exception would exit with 1, which means that the student's work failed.
        print(f"batchlab: could not finish: {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(OUR_FAULT)
