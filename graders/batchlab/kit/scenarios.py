"""The scenarios of a build step, and how a script's results on them are read and compared."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from batchlab.core.draw import Draw
from batchlab.core.lab import Edit
from batchlab.core.script_run import ScriptRun
from batchlab.readers.numbers import Kind, NumberError, parse_number
from batchlab_reference.errors import InputError
from batchlab_reference.formats.source import is_number
from batchlab_reference.formats.text import decode

SCENARIOS = "scenarios.json"
VISIBLE, HIDDEN = 4, 24

_PLAINLY_DIFFERENT, _MOST_DRAWS = 0.02, 200

Scenario = dict[str, Any]
Solver = Callable[[Scenario], Mapping[str, Any]]

RESULTS = "results.json"

# That of two digits.
_MOST_ROUNDING = 0.05
_MOST_TRIES = 200
_NAMED_RESULT = re.compile(r"(?<![\w-])([\w-]{1,60})[\"':=>\s]{1,20}(\{[^{}]{0,20000}\})")
_NUMPY_SCALAR = re.compile(r"np\.\w{1,12}\(([^()]{1,40})\)")


class Variation(NamedTuple):
    """The reference script with `old` replaced by `new`.

    The grader runs it to recognise its results, and `batchlab audit` hands it in.
    """

    title: str
    old: str
    new: str
    mistake: str | None = None
    """None marks an honest reading of the handout, which only `strict` refuses."""
    hint: str = ""


class ExamRule(NamedTuple):
    """A rule that was drawn for one candidate, and the edit that makes our script follow it."""

    text: str
    old: str
    new: str


class Script(NamedTuple):
    """The reference's script, under a candidate's rules."""

    path: Path
    rules: tuple[ExamRule, ...] = ()

    def without(self, rule: ExamRule) -> "Script":
        return Script(self.path, tuple(other for other in self.rules if other != rule))

    def following_the_rules(self, source: str) -> str:
        """A known mistake may have replaced the very line that a rule changes."""
        original = self.path.read_text(encoding="utf-8")
        for _, old, new in self.rules:
            Edit(self.path.name, old, new).applied_to(original)
            source = source.replace(old, new)
        return source


class Scenarios(NamedTuple):
    """The inputs on which one step replays the candidate's script."""

    label: str
    """Starts the name of each scenario."""
    draw: Callable[[Draw], Scenario]
    variations: tuple[Variation, ...] = ()
    objection: Callable[[Scenario, Mapping[str, Any]], str | None] | None = None
    """What a result breaks that must always hold. It has the reference's keys and shapes."""

    def visible(self, seed: int) -> dict[str, Scenario]:
        draw = Draw("scenarios", self.label, seed)
        return {f"{self.label}-{n + 1}": self.draw(draw) for n in range(VISIBLE)}


@lru_cache(maxsize=8)
def hidden_scenarios(script: Script, scenarios: Scenarios, seed: str) -> dict[str, Scenario]:
    """With one more for each known mistake, or forgotten rule, that none of them would show."""
    draw = Draw("hidden", scenarios.label, seed)
    drawn = [scenarios.draw(draw) for _ in range(HIDDEN)]

    def shows(mistake: tuple[Script, Variation | None], scenario: Scenario) -> bool:
        wrong, right = (solved(*one, json.dumps(scenario)) for one in (mistake, (script, None)))
        return bool(malformed(wrong, right) or difference(wrong, right, _PLAINLY_DIFFERENT))

    known = [(script, variation) for variation in scenarios.variations if variation.mistake]
    forgetful = [(script.without(rule), None) for rule in script.rules]
    for mistake in (*known, *forgetful):
        if not any(shows(mistake, one) for one in drawn):
            more = (scenarios.draw(draw) for _ in range(_MOST_DRAWS))
            drawn += islice((one for one in more if shows(mistake, one)), 1)
    return {f"{scenarios.label}-{n}": one for n, one in enumerate(drawn, start=VISIBLE + 1)}


@lru_cache(maxsize=256)
def solver(script: Script, variation: Variation | None = None) -> Solver:
    """The `solve` of our own script, never a candidate's."""
    source = script.path.read_text(encoding="utf-8")
    if variation:
        source = Edit(script.path.name, variation.old, variation.new).applied_to(source)
    names: dict[str, Any] = {"__name__": script.path.stem}
    exec(compile(script.following_the_rules(source), script.path, "exec"), names)
    solve: Solver = names["solve"]
    return solve


@lru_cache(maxsize=512)
def solved(script: Script, variation: Variation | None, scenario: str) -> Mapping[str, Any]:
    return solver(script, variation)(json.loads(scenario))


def dump_scenarios(scenarios: Mapping[str, Scenario]) -> bytes:
    lines = (f" {json.dumps(name)}: {json.dumps(one)}" for name, one in scenarios.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def results_of(run: ScriptRun, names: Mapping[str, object]) -> dict[str, Any] | None:
    """From the results file, else from among all that was printed."""
    for data in (run.files.get(RESULTS, b""), run.stdout):
        with suppress(InputError):
            text = decode(data, RESULTS)
            if found := _last_object(text, names) or _after_their_names(text, names):
                return found
    return None


def _last_object(text: str, names: Mapping[str, object]) -> dict[str, Any] | None:
    starts = [match.start() for match in re.finditer(r'\{\s{0,80}"', text)]
    for start in reversed(starts[-_MOST_TRIES:]):
        with suppress(ValueError, RecursionError):
            found: dict[str, Any] = json.JSONDecoder().raw_decode(text, start)[0]
            # One object a line is left to the other reader.
            if len(found.keys() & names.keys()) > 1:
                return found
    return None


def _after_their_names(text: str, names: Mapping[str, object]) -> dict[str, Any]:
    """As `print(name, result)` and `print(results)` give them."""
    found = {}
    for name, result in _NAMED_RESULT.findall(_NUMPY_SCALAR.sub(r"\1", text)):
        if name in names:
            unreadable = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
            with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
                found[name] = ast.literal_eval(result)
    return found


def malformed(result: Any, expected: Mapping[str, Any]) -> str | None:
    """Completes "its result ...". Keys of the candidate's own are welcome."""
    if not isinstance(result, dict):
        return f"is {_shown(result)}, but should be an object with {', '.join(expected)}"
    for key, wanted in expected.items():
        if key not in result:
            return f"has no {key}"
        if not _is_like(result[key], wanted):
            return f"has {_shown(result[key])} for {key}, which should be {_kind(wanted)}"
    return None


def difference(
    result: Mapping[str, Any], expected: Mapping[str, Any], tolerance: float
) -> tuple[str, str] | None:
    """Where a well-formed result first differs, and what the reference has there."""
    for key, wanted in expected.items():
        value = result[key]
        if not isinstance(wanted, list):
            if not _agrees(value, wanted, tolerance):
                return f"{key} is {_shown(value)}", _shown(wanted)
            continue
        for position, (one, right) in enumerate(zip(value, wanted, strict=False), start=1):
            if not _agrees(one, right, tolerance):
                return f"item {position} of {key} is {_shown(one)}", _shown(right)
        if len(value) != len(wanted):
            extent = "too many" if len(value) > len(wanted) else "too few"
            return f"{key} has {extent} items, {len(value)}", f"{len(wanted)} items"
    return None


def _shown(value: Any) -> str:
    return repr(value)[:40]


def _is_like(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return isinstance(value, list) and all(_is_like(v, w) for v in value for w in wanted[:1])
    return isinstance(value, str) if isinstance(wanted, str) else is_number(value)


def _kind(wanted: Any) -> str:
    if isinstance(wanted, list):
        return f"a list, each item {_kind(wanted[0])}" if wanted else "a list"
    return "a word" if isinstance(wanted, str) else "a number"


def _agrees(value: Any, wanted: Any, tolerance: float) -> bool:
    if isinstance(wanted, str):
        return bool(value.strip().lower() == wanted)
    if isinstance(wanted, int):
        return bool(value == wanted)
    rounding = 0.0
    with suppress(NumberError):
        rounding = parse_number(repr(value).removesuffix(".0"), Kind.PLAIN, ".").rounding
    allowed = max(tolerance * abs(wanted), min(rounding, _MOST_ROUNDING * abs(wanted)))
    return bool(abs(value - wanted) <= allowed + 1e-9)
