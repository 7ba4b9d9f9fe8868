"""Finds what a typed number means, when it comes with a unit, a label, its working or a reason.

`416/455 = 91.4% (from the log)` states one result twice. Nothing here sees the right answer, so a
second result cannot hide behind the first.
"""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from batchlab.kit.questions import LONGEST_ANSWER, REASON, Unreadable, quoted, refuse_doubt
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


_SIGNS = str.maketrans(
    {"\u2013": "-", "\u2212": "-", "\u2192": "->", "\u21d2": "->"}
    | {"\u2191": " up ", "\u2193": " down ", "[": "(", "]": ")"}
)
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMERALS = {word: str(n) for n, word in enumerate(_SPELLED.split())} | {"twenty": "20"}
_NUMERAL = re.compile(rf"\b(?:{'|'.join(_NUMERALS)})\b", re.IGNORECASE)

_DIGITS = r"(?:\d{1,3}(?:[ '_\u2019]\d{3})+|\d+|(?=\.\d))(?:[.,]\d+)*(?:e[-+]?\d+)?"
_N = rf"(?<![\w.])(?>{_DIGITS})"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_NUMBER = _pattern(rf"(?:^[-+] +|(?<![\w-])[-+])?{_N}")
FRACTION = _pattern(rf"({_N}) *(?:[a-z]+ *)?(?:/|\bin\b|\bof\b) *({_N})(?: *[a-z ]*)")
# Numbers that say where a figure was taken, and are not the figure.
_SETTING = _pattern(
    rf"\b(?:run|step) \d+\b(?![.,]\d| *%)|\bat {_N} *(?:req|rps|clients)[a-z/]*"
    rf"|\b(?:for|with) n ?= ?{_N}"
    r"|\bat 95 ?%|\(95 ?%\)|\b95 ?%(?= (?:confidence|ci\b|one-sided|upper))"
)
# As in `39% of 600 W`.
_QUALIFIER = _pattern(
    r"\b(?:at|of|for|with|per|from|in|over|on|after|not|than|relative to|(?:vs|against) the) "
    rf"(?:[a-z]+ ){{0,3}}~?{_N}(?! *%)"
)
# As in `574 -> 798 ms` and `+224 ms`, which stand beside a change and are not it.
_BEFORE_AND_AFTER = _pattern(
    rf"(?<![-+*/] )(?<![-+*/]){_N} *(?:ms|s|tok/s)? *(?:->|\bto\b) *{_N}(?! *(?:%|x|\u00d7|per))"
)
_ABSOLUTE_CHANGE = _pattern(rf"(?:^|(?<= ))[-+]{_N} *(?:ms|s|tok/s)\b")
# A bracket is a remark, unless it is a part of a sum.
_BRACKET = _pattern(r"\((?:[^()]|\([^()]*\))*+\)?")
_IN_A_SUM = _pattern(r"(?:^|[-+*/^\u00d7=\u2248>]| x|\b(?:min|max|floor|ceil|round|int|c)) *$")
_SUM_GOES_ON = _pattern(r" *[-+*/x^\u00d7] *[\d(]")
# What stands between two parts of an answer.
_THEREFORE = "so|thus|hence|therefore"
_JOINT = _pattern(
    rf"(?P<equals>[-=]>|(?<![<>])=+|\u2248|:|(?:, *)?(?<!or )\b(?:{_THEREFORE}|giving|gives)\b)"
    rf"|(?P<reason>{REASON}|[,;.] +(?=[a-z]))|[,;] +|\|"
)
# Before a number, these make it mean something else.
_DENIAL = _pattern(r"\b(?:not|no(?! \w+ than)|never|except|half|twice|double)\b|n['\u2019]t\b")
# A second answer in a reason, and a remark that is or ends in a number.
_RIVAL = _pattern(
    rf"\b(?:(?:could|might|may) (?:also )?be|otherwise|else|but|also) (?:about )?[-+~]?{_N}"
)
_BARE = _pattern(
    rf"(?:\W*?(?:(?:and|vs|then|about)\.? )*|.*\b(?:{_THEREFORE}|answer)\b\D*?)"
    rf"([-+]?{_N} ?%?)\W*"
)


class Result(NamedTuple):
    label: str
    text: str
    """From the number on, or a whole fraction."""


class Statement(NamedTuple):
    results: list[Result]
    """They must agree, and the last is the answer."""
    remarks: list[str]
    """What stands in brackets, and the reason."""

    @property
    def bare_remarks(self) -> list[str]:
        """Those that are only a number, and so may be a second answer."""
        label = self.results[-1].label.strip()
        remarks = (remark.removeprefix(label) for remark in self.remarks)
        return [match[1] for remark in remarks if (match := _BARE.fullmatch(remark))]


def statement_in(typed: str, *, is_change: bool, is_share: bool) -> Statement:
    text = _tidied(typed)
    if _NUMBER.search(rest := _SETTING.sub(" ", text)):
        text = rest
    claim, remarks = _without_remarks(text)
    if is_change:
        claim = _ABSOLUTE_CHANGE.sub(" ", _BEFORE_AND_AFTER.sub(" ", claim))
    if remarks and not _NUMBER.search(claim):
        claim = f"{claim} {remarks.pop(0)}"
    results, reason = _results(claim, is_share)
    if results is None or _RIVAL.search(text):
        raise Unreadable(f"is {quoted(typed)}, which is more than one number. Give one.")
    if any(_DENIAL.search(result.label) for result in results):
        return Statement([], [])
    return Statement(results, [*remarks, reason])


def _tidied(typed: str) -> str:
    text = unicodedata.normalize("NFKC", typed[:LONGEST_ANSWER]).translate(_SIGNS).strip("*`\"' ")
    text = re.sub(r"(?i)\bbs(?=\d)", "bs ", text.replace("per cent", "%"))
    text = re.sub(rf"^[x\u00d7] ?({_DIGITS})", r"\1x", text)
    if not re.search(r"\d", text) and _NUMERAL.match(text.lower().removeprefix("about ")):
        return _NUMERAL.sub(lambda word: _NUMERALS.get(word[0].lower(), ""), text)
    return text


def _without_remarks(text: str) -> tuple[str, list[str]]:
    remarks = []

    def keep_if_arithmetic(bracket: re.Match[str]) -> str:
        if _IN_A_SUM.search(text[: bracket.start()]) or _SUM_GOES_ON.match(text, bracket.end()):
            return bracket[0].replace(", ", " & ")
        remarks.append(bracket[0].strip("()"))
        return " "

    return _BRACKET.sub(keep_if_arithmetic, text), remarks


def _results(claim: str, is_share: bool) -> tuple[list[Result] | None, str]:
    """And the reason after them. None, if two numbers stand side by side in no sum."""
    results: list[Result] = []
    start, after_equals, label = 0, False, ""
    for joint in (*_JOINT.finditer(claim), None):
        part = claim[start : joint.start() if joint else None].strip()
        before_equals = bool(joint and joint["equals"])
        if first := _NUMBER.search(part):
            label, text = f"{label} {part[: first.start()]}", part[first.start() :]
            is_fraction = is_share and FRACTION.fullmatch(text) and "(" not in label
            if not (is_fraction or before_equals):
                text = _QUALIFIER.sub("", text)
            is_sum = len(_NUMBER.findall(text)) > 1 or (before_equals and "(" in label)
            if is_sum and before_equals:
                # A result that a later sum takes up was only a step on the way.
                used = _NUMBER.findall(text)
                results = [r for r in results if _NUMBER.findall(r.text)[0] not in used]
            if is_fraction or not is_sum:
                results.append(Result(label, text))
            elif not (before_equals or after_equals):
                return None, ""
            label = ""
        else:
            label = f"{label} {part}"
        if joint and joint["reason"] and results:
            return results, claim[joint.end() :]
        start, after_equals = joint.end() if joint else 0, before_equals
    return results, label
