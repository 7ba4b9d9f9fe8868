"""Answers that say, for each of several comparisons, what a candidate's own runs confirm."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from batchlab.kit.questions import ADDITION, REASON, Miss, Unreadable, quoted
from batchlab.readers.numbers import DIGITS, Kind, NumberError, parse_number
from batchlab_reference.solutions.comparison import FEWEST_SEEDS, Verdict, verdict

# Ranges this close touch in a printed table.
_PRINTED_PRECISION = 0.005

_Said = tuple[float | None, str]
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
_CHANGE = re.compile(rf"(?:by )?[-+\u2212~]?{DIGITS} ?%")
_LOWER_END = re.compile(rf"{DIGITS} ?(?:->|\u2192|-|to) ?(?=\d)")
_LOAD = re.compile(rf"{DIGITS}|\binf\b")
_FILLER = re.compile(
    r"\b(?:and|then|at|in|for|from|of|the|a|are|is|(?:rate|load|case|client|request)s?|concurrency"
    r"|reqs?|rps|qps|per|s|sec|second)\b|[\W_]"
)


class Comparison(NamedTuple):
    load: float
    place: str
    """Where it is, as in "at 2 requests/s"."""
    before: Sequence[float]
    after: Sequence[float]
    flaw: Miss | None = None
    """Why these runs can confirm nothing, whatever their figures."""
    seed_changes: Sequence[float] = ()
    """For each seed that both sides ran, how far its figure moved."""

    @property
    def verdict(self) -> Verdict:
        return Verdict.NOT_CONFIRMED if self.flaw else verdict(self.before, self.after)

    def miss(self, claim: str) -> Miss | None:
        """A bare "confirmed" is right when either way is."""
        ranges = " and ".join(f"{min(s):,.5g} to {max(s):,.5g}" for s in (self.before, self.after))
        if self.verdict is not Verdict.NOT_CONFIRMED:
            lower, upper = sorted((self.before, self.after), key=min)
            touching = min(upper) - max(lower) < _PRINTED_PRECISION * min(upper)
            if claim in (self.verdict, "confirmed"):
                return None
            if claim != Verdict.NOT_CONFIRMED:
                return Miss(f"your ranges, {ranges}, go the other way.", "wrong-way")
            cause = f"your seeds' ranges, {ranges}, do not overlap, which confirms a difference."
            return None if touching else Miss(cause, "missed-difference")
        if claim == Verdict.NOT_CONFIRMED:
            return None
        if (seeds := min(len(self.before), len(self.after))) < FEWEST_SEEDS:
            had = "one seed" if seeds == 1 else f"{seeds} seeds"
            return Miss(f"you have {had}, and it takes {FEWEST_SEEDS} to confirm.", "too-few-seeds")
        cause = f"your seeds' ranges, {ranges}, overlap, so no difference is confirmed."
        return self.flaw or Miss(cause + self._paired_reading(claim), "ranges-overlap")

    def _paired_reading(self, claim: str) -> str:
        """Why it is not enough that every seed moved the way that the candidate says."""
        ways = {Verdict.HIGHER if change > 0 else Verdict.LOWER for change in self.seed_changes}
        if len(ways) != 1 or claim not in (*ways, "confirmed") or not all(self.seed_changes):
            return ""
        pairs = len(self.seed_changes)
        odds = f"{pairs} pairs agree by chance one time in {2 ** (pairs - 1):,}"
        return (
            f" Seed by seed it is {ways.pop()} every time, which is worth more runs. But {odds}, "
            "and the same seeds at another load are no new evidence, so this lab goes by ranges."
        )


@dataclass(frozen=True)
class Verdicts:
    comparisons: Sequence[Comparison]
    """By rising load."""

    form = "higher, lower or not confirmed for each, with commas between"

    @property
    def answer(self) -> str:
        return ", ".join(one.verdict for one in self.comparisons)

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        for one, claim in zip(self.comparisons, self._claims(typed), strict=True):
            if miss := one.miss(claim):
                return miss._replace(why=f"{one.place[0].upper()}{one.place[1:]}, {miss.why}")
        return None

    def wrong_answers(self) -> Iterator[str]:
        rights = [one.verdict for one in self.comparisons]
        if Verdict.NOT_CONFIRMED in rights:
            yield self.answer.replace(Verdict.NOT_CONFIRMED, Verdict.HIGHER)
        everywhere = ", ".join([Verdict.NOT_CONFIRMED] * len(rights))
        if self.judge(everywhere, 0):
            yield everywhere

    def _claims(self, typed: str) -> list[str]:
        """In the order of the comparisons, whether typed as a list or as `load: verdict`."""
        claims = _claims_in(typed, len(self.comparisons))
        if claims is None:
            raise Unreadable(f"is {quoted(typed)}. Give {self.form}.")
        loads, labels = [one.load for one in self.comparisons], [label for label, _ in claims]
        if len(claims) == len(loads) and not any(labels):
            return [claim for _, claim in claims]
        if len(claims) == len(loads) and set(labels) == set(loads):
            return [dict(claims)[load] for load in loads]
        places = "; ".join(one.place for one in self.comparisons[:12])
        raise Unreadable(f"needs one verdict for each of your {len(loads)} comparisons: {places}.")


def _claims_in(typed: str, count: int) -> list[_Said] | None:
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
        labels = [load for text in _LOAD.findall(gap) for load in _loads(text)]
        gap = _LOAD.sub("", gap)
    return None if _FILLER.sub("", gap) or (times and not labels) else labels


def _loads(text: str) -> list[float]:
    """`0,5` is one number, and `0.5,1` can only be two. What is neither fits no comparison."""
    try:
        return [math.inf if text == "inf" else parse_number(text, Kind.PLAIN, ".").value]
    except NumberError:
        parts = text.split(",")
        return [load for part in parts for load in _loads(part)] if parts[1:] else [math.nan]
