"""Options for numbers and lists of them, and the others that the tools' commands share."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab.cli._options import option
from batchlab_reference.errors import InputError
from batchlab_reference.simulator.arrivals import Load
from batchlab_reference.simulator.requests import MAX_TOKENS

RATES_HELP = "Send this many requests a second, as Poisson arrivals. inf sends all at once."
LENGTHS_HELP = "Draw the lengths evenly from this range. One number fixes them."


def count(text: str, least: int = 1, most: int | None = None) -> Any:
    return typer.Option(metavar="N", min=least, max=most, help=text)


def amount(metavar: str, text: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 1e-6 <= value <= 1e12:
            raise typer.BadParameter("give a number from 0.000001 to 1e12.")
        return value

    return typer.Option(metavar=metavar, callback=check, help=text)


Plot = Annotated[Path | None, option("FILE", "Draw a plot, as PNG or SVG.")]
SweepFolder = Annotated[Path, option("DIR", "Write the results and manifest.yaml here.")]
Concurrency = Annotated[str | None, option("A,B", "Run closed loops of this many clients.")]
FirstSeed = Annotated[int, count("Count the seeds up from this one.", 0, 2**32)]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that would be kept.")]


def items(text: str) -> list[str]:
    return [item.strip().lower() for item in text.split(",")]


def whole(option: str, text: str, least: int, most: int) -> int:
    # `16,384` splits into 16 and 384, which no rule can catch, but `2,048` leaves a leading zero.
    if not re.fullmatch(r"0|[1-9][0-9]{0,14}", text) or not least <= int(text) <= most:
        raise InputError(option, f"{text!r} is not a plain whole number from {least} to {most:,}.")
    return int(text)


def token_range(option: str, text: str) -> tuple[int, int]:
    ends = [whole(option, end.strip(), 1, MAX_TOKENS) for end in text.split(":", 1)]
    if ends[0] > ends[-1]:
        raise InputError(option, "give the least first, as in 64:256.")
    return ends[0], ends[-1]


def loads(rates: str | None, concurrency: str, most_clients: int) -> list[Load]:
    """The rates if they are given, and else the numbers of clients. Repeats are dropped."""
    if rates is not None:
        found = [Load(_rate(item)) for item in items(rates)]
    else:
        clients = (whole("--concurrency", item, 1, most_clients) for item in items(concurrency))
        found = [Load(concurrency=each) for each in clients]
    return list(dict.fromkeys(found))


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 1e-6 <= (value := float(text)) <= 1e12 or value == math.inf:
            return value
    raise InputError("--rates", f"{text!r} is neither inf nor a number from 0.000001 to 1e12.")
