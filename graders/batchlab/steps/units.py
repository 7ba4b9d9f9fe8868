"""What a numeric answer measures, and what the words typed for one may mean."""

import re
from dataclasses import replace
from enum import Enum

from batchlab.readers.numbers import Kind, NotANumber, Number, NumberError, parse_number
from batchlab.steps.questions import Unreadable, quoted, refuse_doubt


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


_LONGEST = 200
_OTHER_DECIMAL_MARK = str.maketrans(".,", ",.")
_DASHES = str.maketrans("\u2013\u2212", "--")
_FALL = r"lower|less|down|decreas|drop|fall|fell|reduc|shorter|loss|cut|smaller|minus"
_RISE = r"higher|more|up\b|increas|rise|rose|gain|longer|larger|plus"
_WAYS = {
    Unit.TIME_CHANGE: (f"{_FALL}|faster|better", f"{_RISE}|slower|worse"),
    Unit.RATE_CHANGE: (f"{_FALL}|slower|worse", f"{_RISE}|faster|better"),
}
_OPENING = re.compile(
    rf"(?:(?:(?:{_FALL}|{_RISE}|slower|faster|approx)\w*\.?"
    r"|(?:about|around|roughly|nearly|under|below|at|most|to|than|it|an?|by|of)\b|[<\u2264=]) *)*",
    re.IGNORECASE,
)
_FRACTION = re.compile(r"(\d{1,9}) *(?:/|in|out of) *([1-9]\d{0,8})")
_FIRST_NUMBER = re.compile(r"^\D*(?:[.,]?\d)+(?:[eE][-+]?\d+)?")
_SECOND_NUMBER = re.compile(r"(?:\b(?:to|and|then|also)\b|[,;/-]) *[-+~]?\.?\d", re.IGNORECASE)


def readings_of(typed: str, unit: Unit) -> list[Number]:
    """Each thing that the text may mean. They lie a hundred times apart, so one at most is near."""
    refuse_doubt(typed)
    text = typed[:_LONGEST].translate(_DASHES).replace("per cent", "%")
    # Working may follow in brackets.
    words = re.sub(r"(?<=.)\(.*", "", text)
    text = re.sub(r"^([-+]) +", r"\1", _OPENING.sub("", text, count=1))
    if unit is Unit.SHARE and (fraction := _FRACTION.fullmatch(text)):
        return [Number(int(fraction[1]) / int(fraction[2]), 0, text)]
    found = _numbers(text, typed, unit)
    if _SECOND_NUMBER.search(_FIRST_NUMBER.sub("", words)):
        raise Unreadable(f"is {quoted(typed)}, which is more than one number. Give one.")
    if unit.is_change and re.search(r"\d *(x\b|\u00d7|times)", words):
        factors = [replace(number, value=number.value - 1) for number in found]
        return _directed(factors, typed, words, unit, signed=True)
    if unit.kind is Kind.RATIO and not re.search("%|percent", found[0].text, re.IGNORECASE):
        found += [number.scaled(0.01) for number in found]
    return _directed(found, typed, words, unit, text[0] in "+-") if unit.is_change else found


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


def _directed(
    found: list[Number], typed: str, words: str, unit: Unit, signed: bool
) -> list[Number]:
    falls, rises = (bool(re.search(rf"\b({way})", words, re.IGNORECASE)) for way in _WAYS[unit])
    if signed:
        falls, rises = falls or found[0].value < 0, rises or found[0].value > 0
    if falls and rises:
        raise Unreadable(f"is {quoted(typed)}, which goes both ways. Give {unit.form}.")
    return [replace(number, value=-abs(number.value)) for number in found] if falls else found
