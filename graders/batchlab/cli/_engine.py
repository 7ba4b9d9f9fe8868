"""What `simulate` and `calibrate` share: the engine's options, and care for their outputs."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab_reference.formats.text import InputError
from batchlab_reference.simulator.settings import Settings

DEFAULT = Settings()


def count(text: str, least: int = 1, most: int | None = None) -> Any:
    return typer.Option(metavar="N", min=least, max=most, help=text)


def amount(metavar: str, text: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 1e-6 <= value <= 1e12:
            raise typer.BadParameter("give a number from 0.000001 to 1e12.")
        return value

    return typer.Option(metavar=metavar, callback=check, help=text)


MaxNumSeqs = Annotated[int, count("The most requests that run at once.")]
TokenBudget = Annotated[int, count("The most tokens in a step.")]
Threshold = Annotated[int, count("The most tokens of one prompt in a step. 0 is no limit.", 0)]
KVTokens = Annotated[int | None, count("The KV cache's size. Default: no limit.")]
BlockSize = Annotated[int, count("The tokens in a KV block.", most=4096)]
PrefixCaching = Annotated[bool, typer.Option(help="Reuse KV blocks that are still in memory.")]
AsyncScheduling = Annotated[bool, typer.Option(help="Plan each step while the last one runs.")]
MaxQueue = Annotated[int | None, count("Refuse requests beyond this many waiting.", 0)]
AdmitEvery = Annotated[int, count("Look at the queue once in this many decode steps.")]
Static = Annotated[bool, typer.Option("--static", help="Static batching: never refill a slot.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that this did not write.")]


def settings_from(context: typer.Context) -> Settings:
    return Settings(
        **{key: value for key, value in context.params.items() if key in DEFAULT._fields}
    )


def check_outputs(
    outputs: Iterable[tuple[Path | None, Callable[[bytes], bool]]],
    inputs: Iterable[Path | None],
    force: bool,
) -> None:
    """Before any work: each output is new, empty, or recognised as the command's own."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path, is_ours in outputs:
        if path is None:
            continue
        if (real := os.path.realpath(path)) in taken:
            raise InputError(path, "this file is named twice. Give each output a name of its own.")
        taken.add(real)
        try:
            if path.exists() and not path.is_file():
                raise InputError(path, "this is not a regular file, so it cannot be replaced.")
            if path.exists() and not force and (data := path.read_bytes()) and not is_ours(data):
                cause = "this command did not write this file as it stands, so it is kept"
                raise InputError(path, f"{cause}. Choose another name, or pass --force.")
        except OSError as error:
            raise InputError(path, f"the file cannot be written ({error.strerror}).") from None
