"""The parser of every command but `check`. Each is a module with a `command` and its help."""

import ast
import importlib
from pathlib import Path
from typing import Annotated

import typer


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


def build(*arguments: str) -> typer.Typer:
    """Only the command that the arguments call is imported. The others are only listed."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    called = next((word for word in arguments if not word.startswith("-")), None)
    modules = {path.stem: path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
    if called not in modules:
        for name, path in modules.items():
            app.command(name, help=ast.get_docstring(ast.parse(path.read_bytes())))(_root)
        return app
    module = importlib.import_module(f"{__package__}.{called}")
    if isinstance(module.command, typer.Typer):
        app.add_typer(module.command, name=called)
    else:
        settings = getattr(module, "CONTEXT", None)
        app.command(called, help=module.__doc__, context_settings=settings)(module.command)
    return app
