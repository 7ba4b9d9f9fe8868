"""What the simulator's commands share: the engine's options, and care for their outputs."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab_reference.errors import InputError
from batchlab_reference.simulator.settings import BOUNDS, Settings

DEFAULT = Settings()


def count(text: str, least: int = 1, most: int | None = None) -> Any:
    return typer.Option(metavar="N", min=least, max=most, help=text)


def amount(metavar: str, text: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 1e-6 <= value <= 1e12:
            raise typer.BadParameter("give a number from 0.000001 to 1e12.")
        return value

    return typer.Option(metavar=metavar, callback=check, help=text)


def _setting(name: str, text: str) -> Any:
    def check(value: int | None) -> int | None:
        if value is not None and not least <= value <= most:
            raise typer.BadParameter(f"give a whole number from {least} to {most:,}.")
        return value

    least, most = BOUNDS[name]
    return typer.Option(metavar="N", callback=check, help=text)


Profile = Annotated[Path | None, typer.Option(metavar="FILE", help="A step's cost. Default: ours.")]
MaxNumSeqs = Annotated[int, _setting("max_num_seqs", "The most requests that run at once.")]
TokenBudget = Annotated[int, _setting("max_num_batched_tokens", "The most tokens in a step.")]
Threshold = Annotated[
    int, _setting("long_prefill_token_threshold", "The most of one prompt in a step. 0: no limit.")
]
KVTokens = Annotated[int | None, _setting("kv_tokens", "The KV cache's size. Default: no limit.")]
BlockSize = Annotated[int, _setting("block_size", "The tokens in a KV block.")]
PrefixCaching = Annotated[bool, typer.Option(help="Reuse KV blocks that are still in memory.")]
AsyncScheduling = Annotated[bool, typer.Option(help="Plan each step while the last one runs.")]
MaxQueue = Annotated[int | None, _setting("max_queue", "Refuse requests beyond this many waiting.")]
AdmitEvery = Annotated[int, _setting("admit_every", "Look at the queue once in N decode steps.")]
GraphMaxTokens = Annotated[int, _setting("graph_max_tokens", "A step with more tokens is eager.")]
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
    how: str = "as it stands",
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
                cause = f"this command did not write this file {how}, so it is kept"
                raise InputError(path, f"{cause}. Choose another name, or pass --force.")
        except OSError as error:
            raise InputError(path, f"the file cannot be written ({error.strerror}).") from None
