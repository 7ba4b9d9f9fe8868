"""Options that hold lists of loads and ranges of lengths, for `sweep` and `probe serving`."""

import math
import re
from contextlib import suppress

from batchlab_reference.errors import InputError
from batchlab_reference.simulator.arrivals import Load
from batchlab_reference.simulator.requests import MAX_TOKENS

RATES_HELP = "Send this many requests a second, as Poisson arrivals. inf sends all at once."
LENGTHS_HELP = "Draw the lengths evenly from this range. One number fixes them."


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
