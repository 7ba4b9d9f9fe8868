"""Settle the marks that need a person, in your browser."""

from pathlib import Path
from typing import Annotated

import typer

from batchlab.marks.overrides import NAME
from batchlab.review.folder import MarksFolder
from batchlab.review.server import serve

_PORT = "Listen on this port of 127.0.0.1. The default is a free one."


def command(
    marks: Annotated[Path, typer.Argument(metavar="MARKS", help="The --out of `batchlab grade`.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help=_PORT)] = 0,
) -> None:
    folder = MarksFolder(marks)

    def waiting() -> str:
        return f"Need attention: {len(folder.waiting)}."

    def on_ready(url: str) -> None:
        print(f"{waiting()} Open {url} in your browser, and keep that address private.")
        print(f"Each decision is saved at once in {marks / NAME}. Ctrl+C stops.", flush=True)

    serve(folder, port, on_ready)
    print(f"Stopped. {waiting()}")
