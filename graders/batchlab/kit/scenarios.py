"""The scenarios of a build step, and the reference's results on them."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from batchlab.core.draw import Draw
from batchlab.core.lab import Edit
from batchlab.kit.script_results import difference, malformed

SCENARIOS = "scenarios.json"
VISIBLE, HIDDEN = 4, 24

_PLAINLY_DIFFERENT, _MOST_DRAWS = 0.02, 200

Scenario = dict[str, Any]
Solver = Callable[[Scenario], Mapping[str, Any]]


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
