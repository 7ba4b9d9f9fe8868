"""Answers that are chosen: a letter, a word, or several numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import NamedTuple

from batchlab.core.draw import Draw
from batchlab.kit.questions import (
    ADDITION,
    REASON,
    Miss,
    Question,
    Unreadable,
    quoted,
    refuse_doubt,
)
from batchlab.kit.words import plain, word_in

_LONGEST = 400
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
        text = typed[:_LONGEST].lower().replace("\u2019", "'").strip("\"'*` ")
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
        if not (word := word_in(typed[:_LONGEST], spellings)):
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
        if (chosen := self._numbers(typed[:_LONGEST].lower())) is None:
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
