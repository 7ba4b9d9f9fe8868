"""Answers that are chosen: a letter, a word, or several numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import NamedTuple

from batchlab.core.draw import Draw
from batchlab.steps.questions import Miss, Question, Unreadable, quoted, refuse_doubt

_LETTER = re.compile(r"(?:(?:option|answer) )?[(\[]?([a-z])(?:[)\]]|[.:,]| -| because\b| \(|$)(.*)")
_ANOTHER_LETTER = re.compile(r"\W*(?:and )?(?:also )?[(\[]?[a-z](?:[)\],]|\.?$)")
_REASON = re.compile(r"\b(?:because|since)\b", re.IGNORECASE)
_YES_OR_NO = ("yes", "no")
_FEWEST_QUOTED = 8
_SYNONYMS = {"yes": ("y", "true"), "no": ("n", "false"), "neither": ("none", "nothing")}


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
        by_text = {_plain(option.text): letter for letter, option in self.lettered.items()}
        if _plain(typed) in by_text:
            return by_text[_plain(typed)]
        match = _LETTER.fullmatch(typed.lower().strip("\"'*` "))
        if match and match[1] in self.lettered:
            letter, rest = match.groups()
            # The option's own text may follow, but not another's.
            quotes = {by_text[text] for text in by_text if text.startswith(_plain(rest))}
            if letter in quotes and not _ANOTHER_LETTER.match(rest):
                return letter
            refuse_doubt(typed)
            is_other = _plain(rest) in by_text or (quotes and len(_plain(rest)) >= _FEWEST_QUOTED)
            if not is_other and not _ANOTHER_LETTER.match(rest):
                return letter
        last = ascii_lowercase[len(self.options) - 1]
        raise Unreadable(f"is {quoted(typed)}. Give one letter, from a to {last}.")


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
        others = {**_SYNONYMS, **(self.synonyms or {})}
        meanings = {_plain(s): word for word in self.words for s in (word, *others.get(word, ()))}
        claim = _plain(_REASON.split(typed[:400], maxsplit=1)[0])
        refuse_doubt(typed)
        if not (word := meanings.get(claim)):
            # A longer phrase holds the word, and may go on to deny the others.
            named = {
                word
                for spelling, word in meanings.items()
                if len(spelling) > 1 and re.search(rf"(?<!\bnot )\b{spelling}\b", claim)
            }
            if len(named) != 1 or (self.right in _YES_OR_NO and claim.split()[0] not in meanings):
                raise Unreadable(f"is {quoted(typed)}. Give {self.form}, and any reason after a #.")
            (word,) = named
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
        text = re.sub(r"\([^)]*\)|\b(?:runs?|and|only)\b|[&#\[\]]|\.$", " ", typed.lower()[:400])
        items = [] if text.strip() in ("none", "no", "0") else re.split(r"[,; ]+", text.strip(", "))
        if not set(items) <= {str(n + 1) for n in range(self.size)}:
            raise Unreadable(f"is {quoted(typed)}. Give {self.form}. They go up to {self.size}.")
        chosen = set(map(int, items))
        if chosen == self.right:
            return None
        return self.too_many if chosen - self.right else self.too_few

    def wrong_answers(self) -> Iterator[str]:
        if self.right:
            yield _listed(self.right - {min(self.right)})
        if len(self.right) < self.size:
            yield _listed(frozenset(range(1, self.size + 1)))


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


def _plain(text: str) -> str:
    return " ".join(word for word in re.findall(r"[^\W_]+", text.lower()) if word != "the")


def _listed(numbers: frozenset[int]) -> str:
    return ", ".join(map(str, sorted(numbers))) or "none"
