"""Evidence that reads well both as Markdown and in a terminal."""

import textwrap
from collections.abc import Sequence


def table(*rows: Sequence[object]) -> str:
    """The first row is the header."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def page(*blocks: str) -> str:
    """Paragraphs are filled. A block of several lines stays as it is."""
    return "\n\n".join(
        block if "\n" in block else textwrap.fill(block, 100, break_on_hyphens=False)
        for block in blocks
        if block
    )


def number(value: float) -> str:
    return f"{value:,.10g}"
