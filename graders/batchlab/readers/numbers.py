"""A result as people and their programs write it, with its unit and its precision."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from batchlab_reference.formats.numbers import DIGITS as DIGITS
from batchlab_reference.formats.numbers import NumberError as NumberError
from batchlab_reference.formats.numbers import mark_of, plain_digits


class Kind(Enum):
    """What a field measures, which decides the units that it takes."""

    COUNT = "a count"
    PLAIN = "a plain number"
    RATIO = "a ratio"
    MILLISECONDS = "a time in milliseconds"
    PER_SECOND = "a rate per second"
    GB_PER_SECOND = "a bandwidth in GB/s"
    TFLOPS = "a rate of arithmetic in TFLOPS"


@dataclass(frozen=True)
class Number:
    value: float
    rounding: float
    """How far the true value may lie from this one, given the digits typed."""
    text: str

    def __str__(self) -> str:
        return self.text

    def near(self, target: float, tolerance: float = 0.0) -> bool:
        # The last term keeps a value that lies exactly on a rounding boundary.
        allowed = max(self.rounding, tolerance * abs(target)) + 1e-9 * abs(target)
        return abs(self.value - target) <= allowed

    def agrees(self, other: "Number", tolerance: float = 0.0) -> bool:
        return self.near(other.value, tolerance) or other.near(self.value, tolerance)

    def scaled(self, factor: float) -> "Number":
        return Number(self.value * factor, self.rounding * factor, self.text)


class NotANumber(NumberError):
    """Words or nothing, where a number should be."""


# East Asian keyboards type full-width signs, and Arabic has a decimal mark of its own.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x066B: ord(".")}
_WRAPPER = r"(?:(?:np|numpy|torch)\.)?(?:float\d*|u?int\d*|array|tensor|Decimal)\("
_OPENING = rf"(?:[\s\"'`*~\u2248(\[]|{_WRAPPER}){{0,40}}"
_VALUE = re.compile(
    rf"{_OPENING}(?P<sign>[-+\u2212]?)(?P<digits>{DIGITS})(?:\.?[eE](?P<exponent>[-+]?\d{{1,4}}))?"
    r"[)\]]?(?P<gap>[^\S\n]?)"
    r"(?P<unit>%|\u00d7|(?:/|[^\W\d]{1,30}(?: ?/ ?| per )?)[^\W\d]{0,30})?"
)
_NOT_FINITE = re.compile(rf"{_OPENING}[-+]?(nan|inf|infinity|\u221e)(?!\w)", re.IGNORECASE)
_CONTINUES = re.compile(
    r"[.:\u00b7\u3002]?\d|\s*[-+*/^\u2013]\s*+[\d.]++\s*+(?:$|[=,;]|\w+\s*[=:])|\s+\d+\s*$"
)
_ANY_NUMBER = re.compile(
    r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,5}(?!\d)|\d{1,30})(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?"
)
_MILLISECONDS = {
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "microseconds"), 0.001),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1000),
    **dict.fromkeys(("min", "minute", "minutes"), 60_000),
}
_BANDWIDTH = re.compile(r"([kmgt])(i?)(b|bytes?|bits?)(?: ?/ ?| per |p)(?:s|sec|second)")
_FLOPS = re.compile(r"([kmgtp]?)flop(?:s|s?(?: ?/ ?| per )(?:s|sec|second))")
_MULTIPLIERS = {"k": 1e3, "thousand": 1e3, "million": 1e6}
_LABEL = re.compile(r"x|\u00d7|tps|rps|.*/.*|.* per .*|(tok|step|iter|req|seq|slot|client)\w*")


def decimal_mark(values: Iterable[str], assumed: str | None = None) -> str | None:
    """What a file's unambiguous numbers show its decimal mark to be, if they show it."""
    found = (_VALUE.match(_narrow(value)) for value in values)
    return mark_of((match["digits"] for match in found if match), assumed)


def parse_number(text: str, kind: Kind, mark: str | None = None) -> Number:
    """The number that `text` starts with, in the field's own unit. Words may follow it."""
    text = _narrow(text)
    if special := _NOT_FINITE.match(text):
        raise NumberError(f"is {special[1]}, not a finite number. Look for a division by zero.")
    match = _VALUE.match(text)
    if not match:
        word = next(iter(text.split()), "")[:30]
        if not word.strip(",;\"'") or re.match(r"\w+[=:]", word):
            raise NotANumber("has no value. Fill in your result.")
        raise NotANumber(f"is {word!r}, not a number. Replace the placeholder with your result.")
    rest = text[match.end() if match["unit"] else match.start("gap") :]
    if _CONTINUES.match(rest):
        raise NumberError(f"is {text.strip()[:40]!r}, which is not a single number.")
    shown = match["sign"] + match["digits"] + (f"e{match['exponent']}" if match["exponent"] else "")
    digits = plain_digits(match["digits"], mark, whole=kind is Kind.COUNT)
    number = _from_digits(digits, int(match["exponent"] or 0))
    # In `a=1 s=2`, the word after the number is the next key and no unit.
    unit = "" if match["gap"] and re.match(r"\w*\s*[=:]", rest) else match["unit"] or ""
    scale = _scale(unit, kind, attached=not match["gap"])
    value = number.value * scale * (1 if match["sign"] in ("", "+") else -1)
    if not abs(value) < 1e18 or 0 < abs(value) < 1e-300:
        raise NumberError(f"is {shown}, which is out of range.")
    if scale != 1:
        shown += match["gap"] + unit
    if kind is not Kind.COUNT:
        return Number(value, number.rounding * scale, shown)
    if not math.isclose(value, round(value), rel_tol=1e-12):
        raise NumberError(f"is {shown}, but a count is a whole number.")
    return Number(round(value), 0, shown)


def numbers_in(text: str) -> list[Number]:
    """Every number in free text, whatever labels it."""
    found = []
    for token in _ANY_NUMBER.findall(_narrow(text)):
        # `16,384` may be one number or two cells of a row.
        for digits in dict.fromkeys((token.replace(",", ""), *token.split(","))):
            mantissa, _, exponent = digits.lower().partition("e")
            found.append(_from_digits(mantissa, int(exponent or 0)))
    return found


def _narrow(text: str) -> str:
    return text if text.isascii() else text.translate(_ASCII_FORMS)


def _from_digits(digits: str, exponent: int) -> Number:
    rounding = float(f"0.5e{exponent - len(digits.partition('.')[2])}")
    # `1e3` must not pass for anything from 500 to 1500.
    if len(digits.replace(".", "").lstrip("0")) < 2:
        rounding = min(rounding, 0.5)
    return Number(float(f"{digits}e{exponent}"), rounding, digits)


def _scale(unit: str, kind: Kind, attached: bool) -> float:
    name = unit.lower()
    if name in ("%", "percent"):
        scale, fits = 0.01, kind is Kind.RATIO
    elif name in _MILLISECONDS:
        scale, fits = _MILLISECONDS[name], kind is Kind.MILLISECONDS
    elif bandwidth := _BANDWIDTH.fullmatch(name):
        prefix, binary, what = bandwidth.groups()
        # People write gb/s for gigabytes, but Gb/s and Gbps are gigabits.
        bits = what.startswith("bit") or bool(re.match(r"[KMGT]i?b(?!y)", unit))
        scale = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) / (8e9 if bits else 1e9)
        fits = kind is Kind.GB_PER_SECOND
    elif flops := _FLOPS.fullmatch(name):
        scale, fits = 1000.0 ** (" kmgtp".index(flops[1] or " ") - 4), kind is Kind.TFLOPS
    elif (per := re.search(r"(?:/| per ) ?(\w+)$", name)) and per[1] in _MILLISECONDS:
        scale = 1000 / _MILLISECONDS[per[1]]
        fits = kind is Kind.PER_SECOND or scale == 1
    elif name in _MULTIPLIERS:
        scale, fits = _MULTIPLIERS[name], True
    else:
        scale, fits = 1, not (name and attached) or bool(_LABEL.fullmatch(name))
    if not fits:
        raise NumberError(f"has the unit {unit!r}, which does not suit {kind.value}.")
    return scale
