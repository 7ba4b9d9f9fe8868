"""Answers that are a number."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from batchlab.casebook.questions import Miss, Unreadable, quoted
from batchlab.submission.numbers import Kind, NotANumber, Number, NumberError, parse_number


class Unit(Enum):
    COUNT = "a whole number, exactly", Kind.PLAIN, ""
    NUMBER = "a number", Kind.PLAIN, ""
    SHARE = "a percentage", Kind.RATIO, "%"
    TIME_CHANGE = "a percentage, with a minus sign for a shorter time", Kind.RATIO, "%"
    RATE_CHANGE = "a percentage, with a minus sign for a lower rate", Kind.RATIO, "%"
    MILLISECONDS = "a time, in ms unless you give a unit", Kind.MILLISECONDS, " ms"
    TOKENS_PER_SECOND = "tokens a second", Kind.PER_SECOND, " tok/s"
    GB_PER_SECOND = "a bandwidth, in GB/s unless you give a unit", Kind.GB_PER_SECOND, " GB/s"
    TFLOPS = "a rate, in TFLOPS unless you give a unit", Kind.TFLOPS, " TFLOPS"

    def __init__(self, form: str, kind: Kind, suffix: str) -> None:
        self.form, self.kind, self.suffix = form, kind, suffix


class Trap(NamedTuple):
    """Where a common mistake leads."""

    value: float
    mistake: str
    why: str


# Typed rounding is allowed for, but `0` is not 0.04%, and `0.4` is not 36%.
_MOST_ROUNDING, _HALF_A_POINT = 0.11, 0.005
_SLACK_OF_ANSWER = 0.03
_OTHER_DECIMAL_MARK = str.maketrans(".,", ",.")
_HEDGE = re.compile(
    r"(?:(?:about|approx\w*\.?|around|roughly|nearly|under|below|at most|up to|less than|run"
    r"|[<\u2264=]) *)*",
    re.IGNORECASE,
)
_DIRECTION = re.compile(r"(?:[a-z]+ +){1,4}(?=[-+\d.])", re.IGNORECASE)
_FALL = r"lower|less|down|decrease|drop|fall|fell|reduc|shorter|loss|cut|smaller|minus"
_FALLS = {Unit.TIME_CHANGE: f"{_FALL}|faster|better", Unit.RATE_CHANGE: f"{_FALL}|slower|worse"}
_SECOND_NUMBER = re.compile(r"(?:\b(?:or|to|and|then|maybe)\b|[,;/-]) *[-+~]?\.?\d", re.IGNORECASE)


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

    @property
    def form(self) -> str:
        return self.unit.form

    @property
    def answer(self) -> str:
        return self._shown(self.value)

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        readings = _readings(typed, self.unit)
        rights = [self.value, *self.also]
        if self.if_said and self.if_said[0] in typed.lower():
            rights.append(self.if_said[1])

        def is_near(target: float) -> bool:
            return any(self._fits(number, target, tolerance) for number in readings)

        if any(map(is_near, rights)):
            return None
        for trap in self.traps:
            if is_near(trap.value):
                return Miss(trap.why, trap.mistake)
        if self.unit in _FALLS and is_near(-self.value):
            return Miss("The sign is wrong. Write a fall with a minus sign.", "wrong-sign")
        if self.unit in _FALLS and is_near(1 + self.value):
            return Miss("That is the new figure over the old, not the change.", "ratio-for-change")
        if self.unit is Unit.COUNT:
            return Miss("That does not follow from the evidence. This count is exact.")
        if any(number.value and number.near(self.value) for number in readings):
            return Miss("That is rounded too far to tell. Give two digits or more.", "too-coarse")
        if is_near(1000 * self.value) or is_near(self.value / 1000):
            return Miss(f"That is out by a thousand. Give {self.form}.", "wrong-unit")
        return Miss(f"That does not follow from the evidence, within {tolerance * 100:g}%.")

    def wrong_answers(self) -> Iterator[str]:
        """Without the traps that happen to give the right value, or that of an earlier one."""
        for trap in self.traps:
            miss = self.judge(typed := self._shown(trap.value), _SLACK_OF_ANSWER)
            if miss and miss.mistake == trap.mistake:
                yield typed

    def _fits(self, number: Number, target: float, tolerance: float) -> bool:
        if self.unit is Unit.COUNT:
            return abs(number.value - target) < 1e-6
        if math.isclose(number.value, float(f"{target:.2g}")):
            return True
        rounding = min(number.rounding, _MOST_ROUNDING * abs(target))
        if self.unit.kind is Kind.RATIO:
            rounding = min(rounding, _HALF_A_POINT)
        return replace(number, rounding=rounding + self.slack).near(target, tolerance)

    def _shown(self, value: float) -> str:
        value *= 100 if self.unit.kind is Kind.RATIO else 1
        whole = self.unit is Unit.COUNT and value == int(value)
        digits = f"{value:.0f}" if whole or abs(value) >= 100 else f"{value:.3g}"
        return "+" * (self.unit in _FALLS and value > 0) + digits + self.unit.suffix


def _readings(typed: str, unit: Unit) -> list[Number]:
    """Each thing that the text may mean. They lie a hundred times apart, so one at most is near."""
    text = typed.replace("\u2013", "-").replace("\u2212", "-").replace("per cent", "%")
    text = re.sub(r"^([-+]) +", r"\1", text[_HEDGE.match(text).end() :])  # type: ignore[union-attr]
    # Working may follow in brackets.
    words = re.sub(r"(?<=.)\(.*", "", text[:200])
    if unit in _FALLS and (direction := _DIRECTION.match(text)):
        text = text[direction.end() :]
    found, refusal = [], ""
    for spelling in (text, text.translate(_OTHER_DECIMAL_MARK)):
        try:
            found.append(parse_number(spelling[:200], unit.kind, "."))
        except NotANumber:
            refusal = refusal or f"is {quoted(typed)}. Give {unit.form}."
        except NumberError as error:
            refusal = refusal or str(error)
    if not found:
        raise Unreadable(refusal)
    if _SECOND_NUMBER.search(re.sub(r"^\D*(?:[.,]?\d)+(?:[eE][-+]?\d+)?", "", words, count=1)):
        raise Unreadable(f"is {quoted(typed)}, which is more than one number. Give one.")
    if unit.kind is not Kind.RATIO:
        return found
    if unit in _FALLS and re.search(r"\d *(x\b|\u00d7|times)", words):
        return [replace(number, value=number.value - 1) for number in found]
    if not re.search("%|percent", found[0].text, re.IGNORECASE):
        found += [number.scaled(0.01) for number in found]
    if unit in _FALLS and re.search(rf"\b({_FALLS[unit]})", words, re.IGNORECASE):
        return [replace(number, value=-abs(number.value)) for number in found]
    return found
