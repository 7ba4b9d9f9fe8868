"""Reads typed verdicts: a list, `all higher`, `not confirmed x3`, or each beside its load."""

import re

from batchlab.kit.questions import ADDITION, REASON
from batchlab_reference.solutions.comparison import Verdict

Claim = tuple[float | None, str]
"""The load, if it was typed, and the verdict. A bare "confirmed" names no direction."""

_LONGEST = 2000
_OPEN = (
    r"(?:not|none|nothing|no (?:difference|change)(?: is)?)[ _-]?(?:confirmed|significant)"
    r"|no (?:confirmed|significant) (?:difference|change)"
    r"|unconfirmed|inconclusive|tie|overlaps?|n/?c"
)
_UP, _DOWN = r"higher|up|increases?|rises?", r"lower|down|decreases?|falls?"
_VERDICT = re.compile(
    rf"\b(?:(?:(?:{_UP}|{_DOWN}),? but )?(?P<open>{_OPEN})"
    rf"|(?:confirmed[ _-])?(?:(?P<up>{_UP})|(?P<down>{_DOWN}))(?: confirmed)?|confirmed)(?!\w)"
)
_BRACKET = re.compile(r" *\(([^()]*)\)")
_TIMES = re.compile(r"[x\u00d7*] ?(\d\d?)\b|\b(\d\d?) ?(?:[x\u00d7*]|times)(?![a-z])")
_EVERYWHERE = re.compile(
    r"\b(?:all(?: (\d\d?|two|three|four|five))?|any|every|each|(?:every|any)where|throughout|always"
    r"|across the board)\b"
)
_COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5}
_CHANGE = re.compile(r"(?:by )?[-+\u2212~]?\d+(?:\.\d+)? ?%")
_LOWER_END = re.compile(r"\d+ ?(?:->|\u2192|-|to) ?(?=\d)")
_LOAD = re.compile(r"\d+(?:[.,]\d+)?|\.\d+|\binf\b")
_FILLER = re.compile(
    r"\b(?:and|then|at|in|for|from|of|the|a|are|is|(?:rate|load|case|client|request)s?|concurrency"
    r"|reqs?|rps|qps|per|s|sec|second)\b|[\W_]"
)


def claims_in(typed: str, count: int) -> list[Claim] | None:
    """None if the text says more than verdicts and loads. `count` is what `all` stands for."""
    if len(typed) > _LONGEST:
        return None
    text = _CHANGE.sub("", _BRACKET.sub(_remark, typed.lower()))
    text, *reason = re.split(rf"(?:{REASON})(?! *(?:{_OPEN}|{_UP}|{_DOWN})\b)", text, maxsplit=1)
    found = list(_VERDICT.finditer(text))
    if not found or (reason and ADDITION.search(reason[0])):
        return None
    verdicts = [_verdict(match) for match in found]
    ends = [0, *(end for match in found for end in match.span()), len(text)]
    gaps = [text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True)]

    everywhere = _EVERYWHERE.search(around := " ".join(gaps))
    if len(found) == 1 and (everywhere or found[0][0].startswith(("none", "nothing"))):
        said = everywhere and everywhere[1]
        is_plain = not _FILLER.sub("", _EVERYWHERE.sub("", around))
        fits = not said or (_COUNTS.get(said) or int(said)) == count
        return [(None, verdicts[0])] * count if is_plain and fits else None

    labels = [_labels(gap) for gap in gaps]
    # Loads and repeats stand before every verdict, or after every one.
    if None in labels or (labels[0] and labels[-1]):
        return None
    own = labels[1:] if labels[-1] or _TIMES.match(gaps[1].lstrip()) else labels[:-1]
    if sum(map(bool, own)) != sum(map(bool, labels)):
        return None
    return [(n, one) for one, loads in zip(verdicts, own, strict=True) for n in loads or [None]]


def _remark(bracket: re.Match[str]) -> str:
    """What a bracket adds to the verdict before it. One that may contradict it is left in."""
    inner, before = bracket[1].strip(), bracket.string[: bracket.start()]
    if re.fullmatch(rf"(?:but )?(?:{_OPEN})", inner) and re.search(rf"(?:{_UP}|{_DOWN})$", before):
        return " but not confirmed"
    if _TIMES.fullmatch(inner):
        return f" {inner}"
    inner = re.sub(r"\b(?:no|not|don't) overlap\w*|^(?:all )?confirmed$", "", inner)
    is_open = re.search(rf"(?:{_OPEN})$", before) and not re.fullmatch(f"{_UP}|{_DOWN}", inner)
    is_harmless = is_open or not _VERDICT.search(inner)
    return "" if is_harmless and not re.search(r"\b(?:or|maybe)\b", inner) else " unclear "


def _verdict(match: re.Match[str]) -> str:
    if match["open"]:
        return Verdict.NOT_CONFIRMED
    return Verdict.HIGHER if match["up"] else Verdict.LOWER if match["down"] else "confirmed"


def _labels(gap: str) -> list[float | None] | None:
    """The loads between two verdicts, or a None for each repeat."""
    if times := _TIMES.search(gap):
        labels: list[float | None] = [None] * int(times[1] or times[2])
        gap = _TIMES.sub("", gap, count=1)
    else:
        gap = _LOWER_END.sub("", gap)
        labels = [float(load.replace(",", ".")) for load in _LOAD.findall(gap)]
        gap = _LOAD.sub("", gap)
    return None if _FILLER.sub("", gap) or (times and not labels) else labels
