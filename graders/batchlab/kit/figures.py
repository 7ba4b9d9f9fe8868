"""Answers that are a number, or several whole numbers that each have a name."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from batchlab.kit.questions import LONGEST_ANSWER, Miss, Unreadable, quoted
from batchlab.kit.typed_numbers import (
    Unit,
    may_be_in_another_unit,
    may_name_a_direction,
    readings_of,
    with_other_decimal_mark,
)
from batchlab.readers.numbers import DIGITS, Kind, Number, NumberError, parse_number


class Trap(NamedTuple):
    """Where a common mistake leads."""

    value: float
    mistake: str
    why: str


# Two digits are always enough. So are whole percents, but `0` is not 0.04%.
_MOST_ROUNDING, _MOST_ROUNDING_OF_A_PERCENTAGE, _HALF_A_POINT = 0.05, 0.11, 0.005
_MOST_ROUNDING_OF_A_ROUGH_FIGURE = 0.1
_SLACK_OF_ANSWER = 0.03
_MOST = 10**6
_WHOLE_VALUE = rf"((?>{DIGITS}))(?![\w/-]| or\b| to\b)"


@dataclass(frozen=True)
class Figure:
    """Shares and changes are fractions."""

    value: float
    unit: Unit
    traps: tuple[Trap, ...] = ()
    also: tuple[float, ...] = ()
    """What other sound ways of working it out give."""
    slack: float = 0
    """More tolerance, where the figure comes from rounded ones."""
    if_said: tuple[str, float] | None = None
    """A value that is right only beside this word."""
    is_rough: bool = False
    """Whether the question asks "about how many", so that one digit is enough."""

    @property
    def form(self) -> str:
        return self.unit.form

    @property
    def answer(self) -> str:
        return self._shown(self.value)

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        readings, others = readings_of(typed, self.unit), []
        with suppress(Unreadable):
            others = readings_of(with_other_decimal_mark(typed), self.unit)
        if self.unit is Unit.COUNT:
            readings += others  # Only one reading of `9.212` is whole.
        rights = [self.value, *self.also]
        if self.if_said and _says(typed, self.if_said[0]):
            rights.append(self.if_said[1])

        def is_near(target: float, numbers: list[Number] = readings) -> bool:
            return any(self._fits(number, target, tolerance) for number in numbers)

        if any(map(is_near, rights)):
            return None
        if any(is_near(right, others) for right in rights):
            cause = f"is {quoted(typed)}, which can be read in two ways."
            raise Unreadable(f"{cause} Use a point for decimals, and no mark for thousands.")
        for trap in self.traps:
            if is_near(trap.value):
                return Miss(trap.why, trap.mistake)
        if self.unit.is_change and is_near(-self.value):
            if may_name_a_direction(typed, self.unit):
                raise Unreadable(f"is {quoted(typed)}, which has no sign. Give {self.form}.")
            return Miss("The sign is wrong. Write a fall with a minus sign.", "wrong-sign")
        if self.unit.is_change and is_near(1 + self.value):
            return Miss("That is the new figure over the old, not the change.", "ratio-for-change")
        if may_be_in_another_unit(typed, self.unit):
            raise Unreadable(f"is {quoted(typed)}, whose unit is not clear. Give {self.form}.")
        if self.unit is Unit.COUNT and all(number.value % 1 for number in readings):
            raise Unreadable(f"is {quoted(typed)}. Give a whole number: only whole ones count.")
        if self.unit is Unit.COUNT:
            return Miss("That does not follow from the evidence. This count is exact.")
        if any(self._is_rounded(number) for number in readings):
            raise Unreadable(f"is {quoted(typed)}, which is rounded too far to tell. Add a digit.")
        if is_near(1000 * self.value) or is_near(self.value / 1000):
            return Miss(f"That is out by a thousand. Give {self.form}.", "wrong-unit")
        return Miss(f"That does not follow from the evidence, within {tolerance * 100:g}%.")

    def read(self, typed: str) -> list[Number]:
        """Each number that a readable answer may mean."""
        return readings_of(typed, self.unit)

    def wrong_answers(self) -> Iterator[str]:
        """Without the traps that happen to give the right value, or that of an earlier one."""
        for trap in self.traps:
            with suppress(Unreadable):
                miss = self.judge(typed := self._shown(trap.value), _SLACK_OF_ANSWER)
                if miss and miss.mistake == trap.mistake:
                    yield typed

    def _fits(self, number: Number, target: float, tolerance: float) -> bool:
        if self.unit is Unit.COUNT:
            return abs(number.value - target) < 1e-6
        if math.isclose(number.value, float(f"{target:.2g}")):
            return True
        if self.is_rough and math.isclose(number.value, float(f"{target:.1g}")):
            return number.near(target, _MOST_ROUNDING_OF_A_ROUGH_FIGURE)
        most = _MOST_ROUNDING * abs(target)
        if self.unit.kind is Kind.RATIO:
            most = min(_MOST_ROUNDING_OF_A_PERCENTAGE * abs(target), _HALF_A_POINT)
        rounding = min(number.rounding, most)
        return replace(number, rounding=rounding + self.slack).near(target, tolerance)

    def _is_rounded(self, number: Number) -> bool:
        """As 0.4 is for 39%, and so is 40%."""
        may_be_round = self.is_rough or self.unit.kind is Kind.RATIO
        is_round = may_be_round and math.isclose(number.value, float(f"{self.value:.1g}"))
        return bool(number.value) and (is_round or number.near(self.value))

    def _shown(self, value: float) -> str:
        value *= 100 if self.unit.kind is Kind.RATIO else 1
        whole = self.unit is Unit.COUNT and value == int(value)
        digits = f"{value:.0f}" if whole or abs(value) >= 100 else f"{value:.3g}"
        return "+" * (self.unit.is_change and value > 0) + digits + self.unit.suffix


def _says(typed: str, word: str) -> bool:
    return bool(re.search(rf"(?<!not )(?<!not the ){re.escape(word)}", typed.lower()))


@dataclass(frozen=True)
class Labelled:
    """It only reads. A subclass judges the numbers together, and gives the `answer`."""

    labels: Mapping[str, Sequence[str]]
    """Each name, and the words that a label for it may end in."""

    @property
    def form(self) -> str:
        return ", ".join(f"{name}=N" for name in self.labels)

    @property
    def answer(self) -> str:
        return ""

    def read(self, typed: str) -> list[int]:
        """In the order of `labels`."""
        numbers: list[int] = []
        for name, endings in self.labels.items():
            label = "|".join(map(re.escape, endings))
            pattern = rf"(?i:{label})[\s\"'`:=]{{1,6}}{_WHOLE_VALUE}"
            values = set()
            with suppress(NumberError):
                found = re.findall(pattern, typed[:LONGEST_ANSWER])
                values = {int(parse_number(digits, Kind.COUNT).value) for digits in found}
            if len(values) != 1 or not 1 <= min(values) <= _MOST:
                cause = f"needs one whole number for {name}, from 1 to {_MOST:,}"
                raise Unreadable(f"{cause}. Give {self.form}.")
            numbers += values
        return numbers

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        self.read(typed)
        return None

    def wrong_answers(self) -> Iterator[str]:
        return iter(())
