"""Finds the result in a typed number that comes with a label, its working or a reason.

`416/455 = 91.4% (from the log)` states one result twice. Nothing here looks at the right answer,
so a second result cannot hide behind the first.
"""

import re
import unicodedata
from typing import NamedTuple

from batchlab.kit.questions import REASON, Unreadable, quoted

_LONGEST = 400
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
    text = unicodedata.normalize("NFKC", typed[:_LONGEST]).translate(_SIGNS).strip("*`\"' ")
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
