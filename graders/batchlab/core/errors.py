"""Faults that are not the student's, and where to look for them."""

import sys
import traceback

_NO_AUTHOR = {*sys.stdlib_module_names, "batchlab", "batchlab_reference", "click", "typer"}


class GraderError(Exception):
    """A fault of batchlab, the lab or the machine. It is never a pass, and never a zero."""


def describe(error: Exception) -> str:
    """The cause, with the last line that the lab's own code had reached."""
    if isinstance(error, GraderError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})"
    places, authors = [""], {}
    for frame, line in traceback.walk_tb(error.__traceback__):
        places.append(f" ({frame.f_code.co_filename}, line {line})")
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if package not in _NO_AUTHOR or module.startswith("batchlab.labs."):
            authors[package] = places[-1]
    # The first package that is not ours is the lab's. Later ones are libraries that it called.
    return f"{type(error).__name__}: {error}{next(iter(authors.values()), places[-1])}"
