"""Answers that are chosen: a letter, a word, or several numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import NamedTuple

from batchlab.core.draw import Draw
from batchlab.kit.questions import (
    ADDITION,
    LONGEST_ANSWER,
    REASON,
    Miss,
    Question,
    Unreadable,
    quoted,
    refuse_doubt,
)

_LETTER = re.compile(
    r"(?:(?:the|my|i|i'd|i'll|would|it's|it|is|think|option|answer|choice|choose|pick|say)[: ]+)*"
    rf"[(\[*]*([a-z])(?: ?[)\].:,;*!]| ?(?:{REASON})| -| \(| is (?:right|correct)|$)(.*)"
)
_ANOTHER_LETTER = re.compile(r"\W*(?:and )?(?:also )?[(\[]?[a-z](?: ?[-)\],;/]|\.?$)")
_LONE_LETTER = re.compile(r"(?<![\w'])(?:[b-h]|a(?! [a-z]{3}))\b")
_FEWEST_QUOTED = 8
_ABOUT_RUNS = re.compile(
    r"runs?|and|only|just|both|the|is|are|has|have|looks?|broken|mild(?:ly)?|badly|itself"
    r"|themselves|(?:loop|repeat|repetit)\w*"
)
_OTHER_COUNT = re.compile(r"\d+[- ](?:gram|token|time)s?|token \d+")
_HEALTHY = re.compile(r"\b(?:not|no|fine|healthy|ok|clean)\b|n't")

_SYNONYMS = {
    "yes": ("y", "true", "yep", "yeah"),
    "no": ("n", "false", "nope"),
    "neither": ("none", "nothing"),
}
_BREAK = re.compile(
    rf"[,;()\[\]]|\. | / |:(?! *(?:yes|no)\b)|{REASON}|\b(?:but|so|while|whereas)\b"
    r"|(?=\b(?:rather than|instead of|before)\b)"
)
_DENIAL = re.compile(
    r"\b(?:not|no|nor|never|cannot|\w+n t|without|rather|instead|before|unconfirmed|overlap\w*)\b"
)
# Words that add nothing to a choice. A clause of these and a word is an answer, and no remark.
_FILLER = re.compile(
    r"\b(?:and|only|just|it|s|is|are|was|one|yes|p 99|median|change|increase|cost|gain"
    r"|confirmed|ranges|binds|streams|should|probably|likely|arguably|actually|answer)\b"
)


class Option(NamedTuple):
    text: str
    mistake: str = ""
    why: str = ""
    """Why it is wrong, when it is."""


@dataclass(frozen=True)
class Choice:
    """Lettered options. `shuffle_options` puts them in each student's own order."""

    options: tuple[Option, ...]
    right: int = 0

    @property
    def form(self) -> str:
        return "one letter"

    @property
    def answer(self) -> str:
        return ascii_lowercase[self.right]

    @property
    def lettered(self) -> dict[str, Option]:
        return dict(zip(ascii_lowercase, self.options, strict=False))

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        letter = self._letter(typed)
        option = self.lettered[letter]
        return None if letter == self.answer else Miss(option.why, option.mistake)

    def wrong_answers(self) -> Iterator[str]:
        return (letter for letter in self.lettered if letter != self.answer)

    def _letter(self, typed: str) -> str:
        text = typed[:LONGEST_ANSWER].lower().replace("\u2019", "'").strip("\"'*` ")
        for letter, option in self.lettered.items():
            if plain(text) in (plain(option.text), plain(f"{letter} {option.text}")):
                return letter
        if match := _LETTER.fullmatch(text):
            letter, rest = match.groups()
            # The option's own text may follow, but not another's.
            quotes = self._starting(rest)
            if letter in quotes and not _ANOTHER_LETTER.match(rest):
                return letter
            refuse_doubt(typed)
            is_other = quotes and (len(plain(rest)) >= _FEWEST_QUOTED or self._opening(rest))
            adds_one = ADDITION.search(rest) and set(_LONE_LETTER.findall(rest)) - {letter}
            names_two = is_other or adds_one or _ANOTHER_LETTER.match(rest)
            if letter in self.lettered and not names_two:
                return letter
        elif len(quotes := self._starting(text)) == 1 and self._opening(text):
            return quotes[0]
        last = ascii_lowercase[len(self.options) - 1]
        raise Unreadable(f"is {quoted(typed)}. Give one letter, from a to {last}.")

    def _starting(self, text: str) -> list[str]:
        start = plain(text)
        return [n for n, option in self.lettered.items() if plain(option.text).startswith(start)]

    def _opening(self, text: str) -> bool:
        """Whether it is an option up to one of its stops, as `TTFT` is of `TTFT: it waits.`"""
        texts = (f"{option.text}." for option in self.options)
        starts = (one[: stop.start()] for one in texts for stop in re.finditer("[.,:]", one))
        return plain(text) in {*map(plain, starts)} - {"yes", "no"}


@dataclass(frozen=True)
class Word:
    """One of a few words. Which is right depends on the case."""

    right: str
    words: Mapping[str, Miss]
    """Each word, and what to say when it is wrong."""
    synonyms: Mapping[str, Sequence[str]] | None = None

    @property
    def form(self) -> str:
        *others, last = self.words
        return f"{', '.join(others)} or {last}"

    @property
    def answer(self) -> str:
        return self.right

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        refuse_doubt(typed)
        spellings = {word: (self.synonyms or {}).get(word, ()) for word in self.words}
        if not (word := word_in(typed[:LONGEST_ANSWER], spellings)):
            raise Unreadable(f"is {quoted(typed)}. Give {self.form}, and any reason after a #.")
        return None if word == self.right else self.words[word]

    def wrong_answers(self) -> Iterator[str]:
        return (word for word in self.words if word != self.right)


@dataclass(frozen=True)
class Selection:
    """Some of the numbers from 1 to `size`."""

    right: frozenset[int]
    size: int
    too_few: Miss
    too_many: Miss

    @property
    def form(self) -> str:
        return "their numbers, with commas between, or none"

    @property
    def answer(self) -> str:
        return _listed(self.right)

    def judge(self, typed: str, tolerance: float) -> Miss | None:
        refuse_doubt(typed)
        if (chosen := self._numbers(typed[:LONGEST_ANSWER].lower())) is None:
            raise Unreadable(f"is {quoted(typed)}. Give {self.form}. They go up to {self.size}.")
        if chosen == self.right:
            return None
        return self.too_many if chosen - self.right else self.too_few

    def wrong_answers(self) -> Iterator[str]:
        if self.right:
            yield _listed(self.right - {min(self.right)})
        if len(self.right) < self.size:
            yield _listed(frozenset(range(1, self.size + 1)))

    def _numbers(self, text: str) -> set[int] | None:
        known = {str(n): n for n in range(1, self.size + 1)}
        remarks = re.findall(r"\(([^)]*)", text)
        claim, *reason = re.split(REASON, re.sub(r"\([^)]*\)?", " ", text), maxsplit=1)
        if plain(claim) in ("none", "none of them", "no", "0"):
            return set()
        if plain(claim) in ("all", "all of them", "all runs"):
            return set(known.values())
        items = _items(claim)
        if not items or not items <= known.keys():
            return None
        for remark in (*remarks, *reason):
            named = _items(remark) - items
            is_cleared = _HEALTHY.search(remark) and not ADDITION.search(remark)
            if named & known.keys() and not is_cleared:
                return None
        return {known[item] for item in items}


def shuffle_options(questions: Sequence[Question], seed: int) -> list[Question]:
    """Each letter is right about equally often, so that none is a good guess."""
    draw, found = Draw("letters", seed), []
    decks: dict[int, list[int]] = {}
    for question in questions:
        if isinstance(key := question.key, Choice):
            size = len(key.options)
            deck = decks[size] = decks.get(size) or draw.shuffled(range(size))
            options = draw.shuffled([o for n, o in enumerate(key.options) if n != key.right])
            options.insert(place := deck.pop(), key.options[key.right])
            question = question._replace(key=Choice(tuple(options), place))
        found.append(question)
    return found


def _items(text: str) -> set[str]:
    """Without the words that only say what the list is. `3-6` and `3.6` stay whole."""
    words = re.findall(r"\d+(?: ?[-\u2013] ?\d+|\.\d+)*|[^\W\d]+", _OTHER_COUNT.sub("", text))
    return {word for word in words if not _ABOUT_RUNS.fullmatch(word)}


def _listed(numbers: frozenset[int]) -> str:
    return ", ".join(map(str, sorted(numbers))) or "none"


class _Clause(NamedTuple):
    words: set[str]
    rest: str
    """What it says beside them."""
    is_denial: bool


def plain(text: str) -> str:
    """So that `the RTX-3090` and `rtx3090` are alike."""
    words = re.findall(r"[^\W\d_]+|\d+", text.lower().replace("&", " and "))
    return " ".join(word for word in words if word != "the")


def word_in(typed: str, spellings: Mapping[str, Sequence[str]]) -> str | None:
    """None, unless the phrase chooses exactly one of the words."""
    meanings = {
        plain(spelling): word
        for word, others in spellings.items()
        for spelling in (word, *_SYNONYMS.get(word, ()), *others)
    }
    if word := meanings.get(plain(typed)):
        return word
    text = re.sub(r"\bneither\b.*?\bnor\b[^,;(]*", "neither ", typed.lower())
    text = re.sub(r"\b(?:(?:do(?:es)? ?)?n.t|no) overlap\w*", " confirmed", text)
    clauses = [_clause(part, meanings) for part in map(plain, _BREAK.split(text)) if part]
    if not clauses or re.match(r"no (?:idea|clue)", text):
        return None
    first, *later = clauses
    is_reply = bool(first.words & {"yes", "no"})
    if len(first.words) == 1 and (is_reply or not (first.rest or first.is_denial)):
        # The answer stands alone, so what follows may speak of the other words.
        takes_back = not is_reply and later[:1] == [(set(), "", True)]
        others = [one for one in later if one.words - first.words]
        adds_one = any(
            not (one.rest or one.is_denial) or ADDITION.search(one.rest) for one in others
        )
        return None if takes_back or adds_one else first.words.pop()
    claim = _BREAK.split(re.split(REASON, text, maxsplit=1)[0])
    stated = [_clause(plain(part), meanings) for part in claim]
    chosen = {word for one in stated if not one.is_denial for word in one.words}
    denied = {word for one in stated if one.is_denial for word in one.words}
    return chosen.pop() if len(chosen) == 1 and not chosen & {*denied, "yes", "no"} else None


def _clause(text: str, meanings: Mapping[str, str]) -> _Clause:
    if text in meanings:
        return _Clause({meanings[text]}, "", False)
    words = set()
    for spelling in sorted(meanings, key=len, reverse=True):
        pattern = spelling.replace(" ", " ?")
        if meanings[spelling] in ("yes", "no"):
            # In the middle of a sentence, `no` is no answer.
            at_the_end = "" if re.search(r"\b(?:not|t)\b", text) else f"|{pattern}$"
            pattern = f"(?:(?:^|(?<=and )|(?<=also )){pattern}{at_the_end})"
        # In `ITL not TTFT`, the denial is only of what follows it.
        text = re.sub(rf" not {pattern}$", "", text)
        if len(spelling) > 1 and re.search(rf"\b{pattern}\b", text):
            text = re.sub(rf"\b{pattern}\b", " ", text)
            words.add(meanings[spelling])
    rest = _FILLER.sub("", _DENIAL.sub("", text)).strip()
    return _Clause(words, rest, bool(_DENIAL.search(text)))
