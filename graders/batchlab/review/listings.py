"""Students' files as lines of HTML. Nothing else in this room makes markup from their text."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import product, zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple

import pygments
from markupsafe import Markup
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from batchlab.cohort.similarity import shape
from batchlab.core.text import printable

MAX_LINES = 2000
MAX_SCRIPTS = 12

_LANGUAGES = {".py": "python", ".sh": "bash", ".json": "json", ".yaml": "yaml", ".yml": "yaml"}
# A lexer's patterns may take quadratic time on one line.
_LONGEST_HIGHLIGHTED = 1000
_FORMATTER = HtmlFormatter(nowrap=True)


class Line(NamedTuple):
    number: int
    text: str
    html: Markup


class Row(NamedTuple):
    left: Line | None
    right: Line | None
    alike: bool


def stylesheet() -> str:
    return "\n".join(_FORMATTER.get_token_style_defs(".code"))  # type: ignore[no-untyped-call]


def lines(name: str, text: str) -> list[Line]:
    plain = [printable(line.expandtabs(4)) for line in text.removesuffix("\n").split("\n")]
    plain[MAX_LINES:] = ["[The rest is not shown.]"] * (len(plain) > MAX_LINES)
    language = _LANGUAGES.get(PurePosixPath(name).suffix.lower(), "text")
    if max(map(len, plain)) > _LONGEST_HIGHLIGHTED:
        language = "text"
    lexer = get_lexer_by_name(language, stripnl=False)
    marked = pygments.highlight("\n".join(plain) + "\n", lexer, _FORMATTER).split("\n")
    pairs = enumerate(zip(plain, marked, strict=False), 1)
    return [Line(number, own, Markup(html)) for number, (own, html) in pairs]


def aligned(left: Sequence[Line], right: Sequence[Line], *, as_code: bool) -> Iterator[Row]:
    """Code is matched as the search for similar scripts does it, whatever the names in it."""
    key = shape if as_code else str.strip
    ours, theirs = ([key(line.text) for line in side] for side in (left, right))
    for tag, a, b, c, d in SequenceMatcher(None, ours, theirs).get_opcodes():
        for n, (one, other) in enumerate(zip_longest(left[a:b], right[c:d])):
            yield Row(one, other, tag == "equal" and bool(ours[a + n] or not as_code))


def counterparts(left: Mapping[str, str], right: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each script with the one most like it, since a copy may be renamed. The closest are first."""

    def shapes(files: Mapping[str, str]) -> dict[str, set[str]]:
        scripts = sorted((n for n in files if n.endswith(".py")), key=lambda n: -len(files[n]))
        return {n: set(map(shape, files[n].split("\n"))) - {""} for n in scripts[:MAX_SCRIPTS]}

    ours, theirs = shapes(left), shapes(right)
    shared = {(a, b): sum(map(len, ours[a] & theirs[b])) for a, b in product(ours, theirs)}
    found: dict[str, str] = {}
    for a, b in sorted(shared, key=lambda pair: (-shared[pair], pair[0] != pair[1])):
        if shared[a, b] and a not in found and b not in found.values():
            found[a] = b
    return list(found.items())
