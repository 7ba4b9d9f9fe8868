"""The rules of a build step: the candidate's script against the reference's, on scenarios."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from batchlab.core.rules import REPLAYED, Blocked, Evidence, Failed, Finding, Rule
from batchlab.core.script_run import SHELL_SCRIPT, ScriptRun
from batchlab.core.work import Work
from batchlab.kit.scenarios import (
    RESULTS,
    SCENARIOS,
    Scenario,
    Scenarios,
    Script,
    Variation,
    difference,
    dump_scenarios,
    hidden_scenarios,
    malformed,
    results_of,
    solved,
)
from batchlab.kit.variant import variant_in
from batchlab.readers import answers

INPUT_PATH = f"/opt/fixtures/llms/{SCENARIOS}"
_LARGEST_COMPANION = 256 * 1024
_LONGEST_QUOTED = 700


def script_rules(script: Path, scenarios: Scenarios) -> list[Rule[Work[Any]]]:
    def rule(label: str, check: Callable[[_Replay], Finding | None]) -> Rule[Work[Any]]:
        def unless_blocked(work: Work[Any]) -> Finding | None:
            try:
                return check(work.once(_Replay, scenarios))
            except Failed as failure:
                raise _blocked(work) or failure from None

        return Rule(label, unless_blocked, scenarios)

    return [
        rule(f"{script.name} runs", lambda _: None),
        rule(f"right on the {scenarios.label} scenarios", _Replay.check_visible),
        rule(f"right on unseen {scenarios.label} scenarios", _Replay.check_hidden),
    ]


def _blocked(work: Work[Any]) -> Blocked | None:
    """A later part rests on the earlier ones, so its failure would only repeat theirs."""
    for step in work.lab.steps:
        if (
            step.number in work.statuses
            and step.subjects(Scenarios)
            and not work.passed(step.number)
        ):
            return Blocked(f"This builds on step {step.number}. Mend that first.")
    return None


class _Replay:
    """On one step's scenarios alone, so that a part which is not written yet costs no other."""

    def __init__(self, work: Work[Any], scenarios: Scenarios) -> None:
        self.work, self.script, self.scenarios = work, variant_in(work).script, scenarios
        self.name = self.script.path.name
        self.visible = scenarios.visible(variant_in(work).seed)
        self.hidden = hidden_scenarios(self.script, scenarios, work.task.hidden_seed)
        self.all = self.visible | self.hidden
        run = self._run(self.all)
        if run.failed and "KeyError" in run.stderr:
            # It may look up one of the other step's scenarios by name.
            again = self._run(variant_in(work).scenarios | self.all)
            run = run if again.failed else again
        if run.failed:
            raise work.crash(run)
        if (results := results_of(run, self.all)) is None:
            raise Failed(
                f"{self.name} gives no results. It should write {RESULTS}, or print JSON: an "
                f"object with a result under the name of each scenario in {SCENARIOS}.",
                evidence=Evidence.REPLAYED,
            )
        self.results = results

    def check_visible(self) -> None:
        if wrong := self._wrong(self.visible):
            name, (found, expected) = next(iter(wrong.items()))
            raise self._failure(f"for {name}, {found}.", expected)

    def check_hidden(self) -> Finding:
        hidden, known = self.hidden, [self.results[name] for name in self.visible]
        if all(self.results.get(name, known[0]) in known for name in hidden):
            cause = f"its results do not follow from {SCENARIOS}. Compute them from what it holds."
            raise Failed(f"{self.name}: {cause}", "constants", evidence=Evidence.REPLAYED)
        if wrong := self._wrong(hidden):
            shortest = min(wrong, key=lambda name: len(json.dumps(hidden[name])))
            (found, expected), scenario = wrong[shortest], json.dumps(hidden[shortest])
            where = f"For {scenario}" if len(scenario) <= _LONGEST_QUOTED else "In one"
            cause = (
                f"it is right on your scenarios, but wrong on {len(wrong)} of {len(hidden)} that "
                f"it has not seen. {where}, {found}."
            )
            raise self._failure(cause, expected)
        return REPLAYED

    def _run(self, given: Mapping[str, Scenario]) -> ScriptRun:
        work, script, scenarios = self.work, self.name, dump_scenarios(given)
        work.text(script)
        left_out = (answers.NAME, RESULTS, SHELL_SCRIPT, script, SCENARIOS)
        files = {
            name: data
            for name, data in work.files.items()
            if name.lower() not in left_out and len(data) <= _LARGEST_COMPANION
        }
        return work.replay(
            files | {script: work.read(script), SCENARIOS: scenarios},
            scenarios,
            input_path=INPUT_PATH,
            first=[script],
            results={RESULTS: []},
            skip=[name for name in files if name.endswith(".py")],
        )[0]

    def _wrong(self, scenarios: Mapping[str, Scenario]) -> dict[str, tuple[str, str]]:
        """Against the reference, or the honest reading that comes closest."""
        closest = dict(self._differences(scenarios, None))
        for reading in self.scenarios.variations:
            if closest and not reading.mistake and not self.work.strict:
                closest = min(closest, dict(self._differences(scenarios, reading)), key=len)
        return closest

    def _differences(
        self, scenarios: Mapping[str, Scenario], variation: Variation | None
    ) -> Iterator[tuple[str, tuple[str, str]]]:
        for name, scenario in scenarios.items():
            expected = solved(self.script, variation, json.dumps(scenario))
            if name not in self.results:
                yield name, ("there is no result", "")
            elif cause := malformed(result := self.results[name], expected):
                yield name, (f"its result {cause}", "")
            elif place := difference(result, expected, self.work.tolerances["script"]):
                objection = self.scenarios.objection and self.scenarios.objection(scenario, result)
                yield name, (objection or f"{place[0]}, which is wrong", place[1])

    def _follows(self, script: Script) -> bool:
        right = {name: solved(script, None, json.dumps(one)) for name, one in self.all.items()}
        return all(self.results.get(name) == result for name, result in right.items())

    def _failure(self, cause: str, expected: str) -> Failed:
        message = f"{self.name}: {cause}"
        for known in self.scenarios.variations:
            if known.mistake and not any(self._differences(self.all, known)):
                return Failed(f"{message} {known.hint}", known.mistake, expected, Evidence.REPLAYED)
        if self.script.rules and self._follows(Script(self.script.path)):
            hint = "It follows the usual rules, and not those that the handout draws for you."
            return Failed(f"{message} {hint}", "usual-rules", expected, Evidence.REPLAYED)
        return Failed(message, None, expected, Evidence.REPLAYED)
