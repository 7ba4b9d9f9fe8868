"""What a numeric answer measures, and what the words typed for one may mean."""

import re
from contextlib import suppress
from dataclasses import replace
from enum import Enum

from batchlab.kit.questions import Unreadable, quoted, refuse_doubt
from batchlab.kit.working import FRACTION, statement_in
from batchlab.readers.numbers import Kind, NotANumber, Number, NumberError, parse_number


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

    @property
    def is_change(self) -> bool:
        return self in (Unit.TIME_CHANGE, Unit.RATE_CHANGE)


_OTHER_DECIMAL_MARK = str.maketrans(".,", ",.")
_FALL = r"lower|less|down|decreas|drop|fall|fell|reduc|shorter|loss|cut|smaller|minus"
_RISE = r"higher|more|up\b|increas|rise|rose|gain|longer|larger|plus"
_WAYS = {
    Unit.TIME_CHANGE: (f"{_FALL}|faster|quicker|sooner|better|improv", f"{_RISE}|slower|worse"),
    Unit.RATE_CHANGE: (f"{_FALL}|slower|worse", f"{_RISE}|faster|better|improv"),
}
_CAUSE = re.compile(r"\b\w+ (?:budget|batch|limit|chunk)", re.IGNORECASE)
_FACTOR = re.compile(r"[^a-z]*\d *(?:x\b|\u00d7|times)", re.IGNORECASE)
_RANGE = re.compile(r"\u00b1|\+/?-")
_BOUND = re.compile(r"(?:[<>]|\b(?:above|over|below|under|than)) *$", re.IGNORECASE)
_SAME_RESULT, _MOST_ROUNDING = 0.02, 0.11


def readings_of(typed: str, unit: Unit) -> list[Number]:
    """Each thing that the text may mean. They lie a hundred times apart, so one at most is near."""
    refuse_doubt(typed)
    said = statement_in(typed, is_change=unit.is_change, is_share=unit is Unit.SHARE)
    is_bound = unit is Unit.COUNT and any(_BOUND.search(one.label) for one in said.results)
    if not said.results or is_bound or _RANGE.search(typed):
        raise Unreadable(f"is {quoted(typed)}. Give {unit.form}.")
    texts = [result.text for result in said.results]
    *others, found = (_readings(text, typed, unit) for text in texts)
    for remark in said.bare_remarks:
        with suppress(Unreadable):
            others.append(_readings(remark, typed, unit))
    if not all(any(_agree(a, b, unit) for a in other for b in found) for other in others):
        raise Unreadable(f"is {quoted(typed)}, which is more than one number. Give one.")
    if not unit.is_change:
        return found
    falls, rises = _ways(" ".join(" ".join(result) for result in said.results), unit)
    for text in texts:
        if text[0] in "+-" or _FACTOR.match(text):
            value = _readings(text, typed, unit)[0].value
            falls, rises = falls or value < 0, rises or value > 0
    if not (falls or rises):
        # A longer remark may speak of anything, but `21% (lower)` gives the direction.
        falls, rises = _ways(" ".join(r for r in said.remarks if len(r.split()) <= 2), unit)
    if falls and rises:
        raise Unreadable(f"is {quoted(typed)}, which goes both ways. Give {unit.form}.")
    return [replace(number, value=-abs(number.value)) for number in found] if falls else found


def may_name_a_direction(typed: str, unit: Unit) -> bool:
    """Whether a change has no sign, and words beside it that are not known to give one."""
    is_known = any(_ways(typed, unit)) or re.search(r"(?<!\w)[-+] ?\d", typed)
    return not is_known and bool(re.search(r"[^\W\d]{3}", typed.replace("percent", "")))


def _ways(words: str, unit: Unit) -> list[bool]:
    """Whether they speak of a fall, and of a rise."""
    words = _CAUSE.sub("", words)
    return [bool(re.search(rf"\b({way})", words, re.IGNORECASE)) for way in _WAYS[unit]]


def _readings(text: str, typed: str, unit: Unit) -> list[Number]:
    if unit is Unit.SHARE and (fraction := FRACTION.fullmatch(text)):
        part, whole = (_numbers(side, typed, Unit.NUMBER)[0].value for side in fraction.groups())
        if not whole:
            raise Unreadable(f"is {quoted(typed)}, which divides by zero. Give {unit.form}.")
        return [Number(part / whole, 0, text)]
    found = _numbers(re.sub(r"^([-+]) +", r"\1", text), typed, unit)
    if unit.is_change and _FACTOR.match(text):
        return [replace(number, value=number.value - 1) for number in found]
    if unit.kind is Kind.RATIO and not re.search("%|percent", found[0].text, re.IGNORECASE):
        found += [number.scaled(0.01) for number in found]
    return found


def _numbers(text: str, typed: str, unit: Unit) -> list[Number]:
    found, refusal = [], ""
    for spelling in (text, text.translate(_OTHER_DECIMAL_MARK)):
        try:
            found.append(parse_number(spelling, unit.kind, "."))
        except NotANumber:
            refusal = refusal or f"is {quoted(typed)}."
        except NumberError as error:
            refusal = refusal or str(error)
    if not found:
        raise Unreadable(f"{refusal} Give {unit.form}.")
    return found


def _agree(earlier: Number, answer: Number, unit: Unit) -> bool:
    """Whether they are one result: before and after rounding, or as a ratio and as a change."""
    if unit is Unit.COUNT:
        return abs(earlier.value - answer.value) < 1
    sizes = [earlier.value, *[earlier.value - 1] * unit.is_change]
    rounding = min(max(earlier.rounding, answer.rounding), _MOST_ROUNDING * abs(answer.value))
    size = replace(answer, value=abs(answer.value), rounding=rounding)
    return any(size.near(abs(one), _SAME_RESULT) for one in sizes)
