"""The one grammar of numbers. `1,500` has two meanings, unless its file or its kind shows which."""

import math
import re
from collections.abc import Iterable

_GAPS = " '_\u00a0\u2009\u202f\u2019"
DIGITS = (
    rf"(?:\d{{1,3}}(?:[{_GAPS}]\d{{3}}){{1,9}}(?!\d)|\d{{1,60}}|(?=\.\d))"
    r"(?:[.,]\d{1,60}){0,9}"
)
"""A pattern for digits with their separators. `plain_digits` says what they mean."""
_CELL = re.compile(rf"([-+]?)({DIGITS})\.?([eE][-+]?\d{{1,4}})?")
_COMMA_GROUPS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINT_GROUPS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class NumberError(ValueError):
    """Completes the sentence that starts with the field's name."""


def mark_of(numbers: Iterable[str], assumed: str | None = None) -> str | None:
    """What a file's unambiguous numbers show its decimal mark to be, if they show it."""
    digits = (match[2] for text in numbers if (match := _CELL.match(text)))
    clear = [text for text in digits if not _EITHER_WAY.fullmatch(text)]
    grouped = any("," in text and _COMMA_GROUPS.fullmatch(text) for text in clear)
    comma = any("," in text and not _COMMA_GROUPS.fullmatch(text) for text in clear)
    if grouped != comma:
        return "." if grouped else ","
    # Points on their own do not make `1,396` a thousand, but they do cast doubt on an assumption.
    return None if grouped or any("." in text for text in clear) else assumed


def plain_digits(digits: str, mark: str | None, *, whole: bool = False) -> str:
    """The digits without grouping, and with a point for the decimal mark."""
    digits = re.sub(f"[{_GAPS}]", "", digits)
    if _EITHER_WAY.fullmatch(digits):
        first, last = digits[:-4], digits[-3:]
        if digits[-4] == (mark or "."):
            return f"{first}.{last}"
        if whole or mark == ".":
            return first + last
        raise NumberError(
            f"is {digits}, which could be read two ways: {first}{last} or "
            f"{first}{mark or '.'}{last}. Write it without a thousands separator, and "
            "with one decimal mark throughout."
        )
    if re.fullmatch(r"\d*[.,]?\d*", digits):
        return digits.replace(",", ".")
    if _COMMA_GROUPS.fullmatch(digits):
        return digits.replace(",", "")
    if _POINT_GROUPS.fullmatch(digits):
        return digits.replace(".", "").replace(",", ".")
    raise NumberError(f"is {digits[:40]!r}, which is not a single number.")


def cell_number(cell: str, mark: str | None = None, *, whole: bool = False) -> float:
    """The number that is all of a cell or a setting. NaN if it has no meaning, or two."""
    if cell.isdecimal():
        return float(cell)
    if not (match := _CELL.fullmatch(cell)):
        return math.nan
    sign, digits, exponent = match.groups("")
    if whole and not exponent and _EITHER_WAY.fullmatch(digits):
        # Only `12.000` is whole in both of its meanings.
        if digits.endswith(f"{mark or '.'}000"):
            return math.nan
        return float(sign + digits[:-4] + digits[-3:])
    try:
        return float(sign + plain_digits(digits, mark) + exponent)
    except NumberError:
        return math.nan
