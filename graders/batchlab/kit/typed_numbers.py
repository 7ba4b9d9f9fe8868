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
from batchlab.readers.numbers import DIGITS, Kind, Number, NumberError, parse_number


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

    @property
    def is_physical(self) -> bool:
        """Whether a word after the number is likely to be a unit, and not what was counted."""
        return self.kind not in (Kind.PLAIN, Kind.RATIO)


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

_SIGNS = str.maketrans(
    {"\u2013": "-", "\u2212": "-", "\u2192": "->", "\u21d2": "->"}
    | {"\u2191": " up ", "\u2193": " down ", "[": "(", "]": ")"}
)
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMERALS = {word: str(n) for n, word in enumerate(_SPELLED.split())} | {"twenty": "20"}
_NUMERAL = re.compile(rf"\b(?:{'|'.join(_NUMERALS)})\b", re.IGNORECASE)

_DIGITS = rf"{DIGITS}(?:e[-+]?\d+)?"
_N = rf"(?<![\w.])(?>{_DIGITS})"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_NUMBER = _pattern(rf"(?:^[-+] +|(?<![\w-])[-+])?{_N}")
_FRACTION = _pattern(rf"({_N}) *(?:[a-z]+ *)?(?:/|\bin\b|\bof\b) *({_N})(?: *[a-z ]*)")
# Numbers that say where a figure was taken, and are not the figure.
_SETTING = _pattern(
    rf"\b(?:run|step) \d+\b(?![.,]\d| *%)|\bat {_N} *(?:req|rps|clients)[a-z/]*"
    rf"|\b(?:for|with) n ?= ?{_N}"
    r"|\bat 95 ?%|\(95 ?%\)|\b95 ?%(?= (?:confidence|ci\b|one-sided|upper))"
)
# As in `39% of 600 W`.
_QUALIFIER = _pattern(
    r"\b(?:at|of|for|with|per(?! ~?\d)|from|in|over|on|after|not|than|relative to"
    r"|(?:vs|against) the) "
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

_WHICH = "(?:(?:prompt|input|output|decode) )?"
# What follows a number, as `ms` and `token` do in `0.045 ms a prompt token`.
_UNIT = _pattern(
    rf"(?P<number>[-+]? *{_N}) *{_WHICH}(?P<name>%|(?!per\b)[^\W\d]+|)"
    rf"(?: *(?:/|\b(?:per|an?|each|every)\b) *{_WHICH}(?P<per>\w+))?"
)
_NO_UNIT = _pattern(
    r"\b(?:about|around|approx\w*|roughly|exactly|each|average|mean|median"
    r"|and|or|at|in|on|of|out|for|with|from|over|is|are)\b"
)
_COUNTED = r"(?:tok|step|iter|req|seq|slot|client|stream|row|expert|batch|run)\w*"
# Spellings of the unit that was asked for, beside those that `parse_number` converts.
_OWN_UNITS = {
    Kind.PLAIN: _COUNTED,
    Kind.RATIO: rf"x|times|(?:{_FALL}|{_RISE}|faster|slower)\w*",
    Kind.PER_SECOND: r"(?:t|tok\w*)?(?:/(?:s|sec\w*))?|tps",
    Kind.MILLISECONDS: r"msecs|millis\w*",
    Kind.GB_PER_SECOND: r"(?:gb|gigabytes?)(?:/(?:s|sec\w*))?",
    Kind.TFLOPS: "tf|tflop|teraflops?(?:/s)?",
}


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


def _statement_in(typed: str, unit: Unit) -> Statement:
    text = _tidied(typed)
    if _NUMBER.search(rest := _SETTING.sub(" ", text)):
        text = rest
    claim, remarks = _without_remarks(text)
    if unit.is_change:
        claim = _ABSOLUTE_CHANGE.sub(" ", _BEFORE_AND_AFTER.sub(" ", claim))
    if remarks and not _NUMBER.search(claim):
        claim = f"{claim} {remarks.pop(0)}"
    results, reason = _results(claim, unit is Unit.SHARE)
    if results is None or _RIVAL.search(text):
        raise Unreadable(f"is {quoted(typed)}, which is more than one number. Give one result.")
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
            is_fraction = is_share and _FRACTION.fullmatch(text) and "(" not in label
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


def readings_of(typed: str, unit: Unit) -> list[Number]:
    """What the text may mean. A bare `0.4` is 40% or 0.4%, of which one at most can be near."""
    refuse_doubt(typed)
    said = _statement_in(typed, unit)
    is_bound = unit is Unit.COUNT and any(_BOUND.search(one.label) for one in said.results)
    if not said.results or is_bound or _RANGE.search(typed):
        raise Unreadable(f"is {quoted(typed)}. Give {unit.form}.")
    texts = [result.text for result in said.results]
    *others, found = (_readings(text, typed, unit) for text in texts)
    for remark in said.bare_remarks:
        with suppress(Unreadable):
            others.append(_readings(remark, typed, unit))
    if not all(any(_agree(a, b, unit) for a in other for b in found) for other in others):
        raise Unreadable(f"is {quoted(typed)}, which is more than one number. Give one result.")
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


def with_other_decimal_mark(typed: str) -> str:
    """`1,500` as it reads where the comma is the decimal mark, and `1.500` likewise."""
    return re.sub(DIGITS, lambda digits: digits[0].translate(str.maketrans(".,", ",.")), typed)


def may_be_in_another_unit(typed: str, unit: Unit) -> bool:
    """Whether words that we did not use may say what the number measures, as in `2400 blocks`."""
    said = _statement_in(typed, unit)
    label, text = said.results[-1]
    if unit is Unit.SHARE and _FRACTION.fullmatch(text):
        return False
    _, name, is_known = _unit_in(text, unit)
    if not unit.is_physical:
        return not is_known
    # As in `45 (microseconds)`, and in `45 ms for 1000 tokens`.
    beside = re.findall(r"[^\W\d]+(?:/\w+)?", " ".join([label, *said.remarks]))
    is_named_elsewhere = not name and any(map(_is_converted, beside))
    return is_named_elsewhere or bool(_QUALIFIER.search(_SETTING.sub(" ", typed)))


def may_name_a_direction(typed: str, unit: Unit) -> bool:
    """Whether a change has no sign, and words beside it that are not known to give one."""
    is_known = any(_ways(typed, unit)) or re.search(r"(?<!\w)[-+] ?\d", typed)
    return not is_known and bool(re.search(r"[^\W\d]{3}", typed.replace("percent", "")))


def _ways(words: str, unit: Unit) -> list[bool]:
    """Whether they speak of a fall, and of a rise."""
    words = _CAUSE.sub("", words)
    return [bool(re.search(rf"\b({way})", words, re.IGNORECASE)) for way in _WAYS[unit]]


def _readings(text: str, typed: str, unit: Unit) -> list[Number]:
    if unit is Unit.SHARE and (fraction := _FRACTION.fullmatch(text)):
        part, whole = (_number(side, typed, Unit.NUMBER).value for side in fraction.groups())
        if not whole:
            raise Unreadable(f"is {quoted(typed)}, which divides by zero. Give {unit.form}.")
        return [Number(part / whole, 0, text)]
    number = _number(text, typed, unit)
    if unit.is_change and _FACTOR.match(text):
        return [replace(number, value=number.value - 1)]
    is_bare = unit.kind is Kind.RATIO and not re.search("%|percent", number.text, re.IGNORECASE)
    return [number, number.scaled(0.01)] if is_bare else [number]


def _number(text: str, typed: str, unit: Unit) -> Number:
    if unit.is_physical:
        digits, name, is_known = _unit_in(text, unit)
        if not is_known:
            cause = f"is {quoted(typed)}, and the grader does not know the unit {quoted(name)}."
            raise Unreadable(f"{cause} Give {unit.form}.")
        text = f"{digits} {name}"
    try:
        return parse_number(re.sub(r"^([-+]) +", r"\1", text), unit.kind, ".")
    except NumberError as error:
        raise Unreadable(f"{error} Give {unit.form}.") from None


def _unit_in(text: str, unit: Unit) -> tuple[str, str, bool]:
    """The number, its unit if it has one, and whether we know what that unit does to it."""
    found = _UNIT.match(text)
    assert found
    name, per = found["name"], found["per"]
    if _NO_UNIT.fullmatch(name):
        name = ""
    elif per and (unit.kind is Kind.PER_SECOND or not re.fullmatch(_COUNTED, per.lower())):
        name = f"{name}/{per}"
    is_own = not name or re.fullmatch(_OWN_UNITS.get(unit.kind, ""), name.lower())
    return found["number"], name, bool(is_own) or _is_converted(name)


def _is_converted(name: str) -> bool:
    """`parse_number` passes over a word that it does not know. A unit, it scales or refuses."""
    try:
        return parse_number(f"1 {name}", Kind.PLAIN).value != 1
    except NumberError:
        return True


def _agree(earlier: Number, answer: Number, unit: Unit) -> bool:
    """Whether they are one result: before and after rounding, or as a ratio and as a change."""
    if unit is Unit.COUNT:
        return abs(earlier.value - answer.value) < 1
    sizes = [earlier.value, *[earlier.value - 1] * unit.is_change]
    rounding = min(max(earlier.rounding, answer.rounding), _MOST_ROUNDING * abs(answer.value))
    size = replace(answer, value=abs(answer.value), rounding=rounding)
    return any(size.near(abs(one), _SAME_RESULT) for one in sizes)
