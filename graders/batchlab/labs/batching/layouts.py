"""Where a script prints a result under labels of its own.

The place is learnt from a run whose numbers are known, and then read in runs on other workloads.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from batchlab.kit import Number, Values, numbers_in

_LAST_LINES = 400
_PEAK = re.compile(r"(?i)peak|highest|most|max\w* (?:running|active|concurren)")

Shape = tuple[str, int]
"""A line's words, and how many numbers it has."""


class Place(NamedTuple):
    shape: Shape
    row: int
    """Among the lines of that shape."""
    column: int
    scale: int = 1


class Layout(NamedTuple):
    places: dict[str, Place]
    settings: Values
    """Those that the lab fixes, which a script need not print."""

    def read(self, text: str) -> Values | None:
        found, lines = dict(self.settings), _lines(text)
        for key, (shape, row, column, scale) in self.places.items():
            if row >= len(lines.get(shape, [])):
                return None
            found[key] = lines[shape][row][column].scaled(scale)
        return found


def find_column(text: str, wanted: Values) -> dict[str, Place] | None:
    """These values, one below the other in lines of one shape. Times may be in seconds."""
    for shape, rows in _lines(text).items():
        for first in range(len(rows) - len(wanted) + 1):
            for column, scale in _matches(rows[first:], list(wanted.values()), (1, 1000)):
                return {key: Place(shape, first + n, column, scale) for n, key in enumerate(wanted)}
    return None


def find_single(text: str, wanted: Number) -> Place | None:
    """The last line of its kind that has it. A row of a sweep is not the script's answer."""
    places = [
        Place(shape, 0, column)
        for shape, rows in _lines(text).items()
        if len(rows) == 1
        for column, _ in _matches(rows, [wanted], (1,))
    ]
    return places[-1] if places else None


def find_peak(text: str, wanted: Number) -> Place | None:
    """The limit is the same number, so only the words before it tell which is the peak."""
    for line in reversed(text.splitlines()[-_LAST_LINES:]):
        if word := _PEAK.search(line):
            numbers, column = numbers_in(line), len(numbers_in(line[: word.start()]))
            shape = _shape(line, numbers)
            if [n.value for n in numbers[column : column + 1]] == [wanted.value]:
                return Place(shape, len(_lines(text)[shape]) - 1, column)
    return None


def _matches(
    rows: list[list[Number]], wanted: list[Number], scales: Sequence[int]
) -> Iterator[tuple[int, int]]:
    for scale in scales:
        for column in range(len(rows[0])):
            found = [row[column].scaled(scale) for row in rows[: len(wanted)]]
            # A number so rough that it would agree with anything is no match.
            last = found[-1]
            is_sharp = last.rounding <= 0.05 * last.value or last.value == wanted[-1].value
            if is_sharp and all(a.agrees(b) for a, b in zip(found, wanted, strict=True)):
                yield column, scale


def _shape(line: str, numbers: list[Number]) -> Shape:
    return re.sub(r"[\d\W]+", "", line), len(numbers)


@lru_cache(maxsize=16)
def _lines(text: str) -> dict[Shape, list[list[Number]]]:
    found = defaultdict(list)
    for line in text.splitlines()[-_LAST_LINES:]:
        if numbers := numbers_in(line):
            found[_shape(line, numbers)].append(numbers)
    return dict(found)
