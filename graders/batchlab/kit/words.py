"""Finds which of a few words a typed phrase chooses, as `ITL (the TTFT ranges overlap)` does."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from batchlab.kit.questions import ADDITION, REASON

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
