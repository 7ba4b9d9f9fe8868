"""Text for people to read."""

import difflib
from collections.abc import Iterable, Iterator, Sequence

JOINERS = "\u200c\u200d"
"""They cannot be seen, but Persian and Indian names are spelled with them."""


def printable(text: str) -> str:
    """Text from a student cannot move the cursor or break a report."""
    if text.isprintable():
        return text
    kept = (c if c.isprintable() or c in JOINERS else " " if c.isspace() else "?" for c in text)
    return "".join(kept)


def near_miss(wanted: str, found: Iterable[str]) -> str | None:
    spellings = {word.lower(): word for word in found}
    close = difflib.get_close_matches(wanted, spellings, n=1, cutoff=0.6)
    return spellings[close[0]] if close else None


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Labels to the left, and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
