"""The rules of a build step: the candidate's script against the reference's, on scenarios."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from batchlab.core.draw import Draw
from batchlab.core.model import (
    Blocked,
    Evidence,
    Failed,
    Finding,
    GraderError,
    Rule,
    Standard,
    Status,
)
from batchlab.readers import answers
from batchlab.sandbox.job import Job
from batchlab.sandbox.replay import replay
from batchlab.sandbox.runs import SHELL_SCRIPT, ScriptRun
from batchlab.steps.attempt import Attempt
from batchlab.steps.design import Builds, Scenario, Variation
from batchlab.steps.paper import SCENARIOS, VISIBLE_SCENARIOS, dump_scenarios
from batchlab.steps.results import RESULTS, difference, malformed, results_of
from batchlab_reference.formats.text import decode

WORK_DIR = "/root/lb2"
INPUT_DIR = "/opt/fixtures/llms"
HIDDEN_SCENARIOS = 24

_LARGEST_COMPANION = 256 * 1024
_LONGEST_QUOTED = 700
_PLAINLY_DIFFERENT, _MOST_DRAWS = 0.02, 200

Solver = Callable[[Scenario], Mapping[str, Any]]


def rules(step: Builds, script: str) -> tuple[Rule[Attempt[Any]], ...]:
    def rule(label: str, check: Callable[[Attempt[Any], Builds], Finding | None]) -> Rule[Any]:
        def unless_blocked(attempt: Attempt[Any]) -> Finding | None:
            try:
                return check(attempt, step)
            except Failed as failure:
                raise _blocked(attempt, step) or failure from None

        return Rule(label, unless_blocked)

    return (
        rule(f"{script} runs", _check_runs),
        rule(f"right on the {step.label} scenarios", _check_visible),
        rule(f"right on unseen {step.label} scenarios", _check_hidden),
    )


@cache
def solver(script: Path, variation: Variation | None = None) -> Solver:
    """The `solve` of our own script, never a candidate's."""
    source = script.read_text(encoding="utf-8")
    if variation:
        if variation.old not in source:
            raise GraderError(f"the reference's {script.name} does not hold {variation.old!r}.")
        source = source.replace(variation.old, variation.new)
    names: dict[str, Any] = {"__name__": script.stem}
    exec(compile(source, script, "exec"), names)
    solve: Solver = names["solve"]
    return solve


@lru_cache(maxsize=8)
def hidden_scenarios(script: Path, step: Builds, seed: str) -> list[Scenario]:
    """With one more for each known slip that none of them would show."""
    draw = Draw("hidden", step.label, seed)
    drawn = [step.scenario(draw) for _ in range(HIDDEN_SCENARIOS)]

    def shows(slip: Variation, scenario: Scenario) -> bool:
        wrong, right = (_solved(script, one, json.dumps(scenario)) for one in (slip, None))
        return bool(malformed(wrong, right) or difference(wrong, right, _PLAINLY_DIFFERENT))

    for slip in (variation for variation in step.variations if variation.mistake):
        if not any(shows(slip, one) for one in drawn):
            more = (step.scenario(draw) for _ in range(_MOST_DRAWS))
            drawn += islice((one for one in more if shows(slip, one)), 1)
    return drawn


@lru_cache(maxsize=512)
def _solved(script: Path, variation: Variation | None, scenario: str) -> Mapping[str, Any]:
    return solver(script, variation)(json.loads(scenario))


def _blocked(attempt: Attempt[Any], step: Builds) -> Blocked | None:
    """A later part rests on the earlier ones, so its failure would only repeat theirs."""
    for number, other in enumerate(attempt.paper.design.steps, start=1):
        if other is step:
            break
        if isinstance(other, Builds) and attempt.earlier[number] is not Status.PASSED:
            return Blocked(f"This builds on step {number}. Mend that first.")
    return None


def _hidden(attempt: Attempt[Any], step: Builds) -> dict[str, Scenario]:
    drawn = hidden_scenarios(attempt.paper.design.script, step, attempt.task.hidden_seed)
    return {f"{step.label}-{VISIBLE_SCENARIOS + n}": one for n, one in enumerate(drawn, start=1)}


def _all(attempt: Attempt[Any], step: Builds) -> dict[str, Scenario]:
    return attempt.paper.scenarios(step) | attempt.once(_hidden, step)


def _run(attempt: Attempt[Any], given: Mapping[str, Scenario]) -> ScriptRun:
    script, task = attempt.paper.design.script.name, attempt.task
    decode(source := attempt.read(script), script)
    scenarios = dump_scenarios(given)
    left_out = (answers.NAME, RESULTS, SHELL_SCRIPT, script, SCENARIOS)
    files = {
        name: data
        for name, data in attempt.files.items()
        if name.lower() not in left_out and len(data) <= _LARGEST_COMPANION
    }
    job = Job(
        files=files | {script: source, SCENARIOS: scenarios},
        work_dir=WORK_DIR,
        input_path=f"{INPUT_DIR}/{SCENARIOS}",
        input=scenarios,
        first=[script],
        results={RESULTS: []},
        limits=task.rubric.limits,
        skip=[name for name in files if name.endswith(".py")],
        origin=attempt.folder.path,
        private=task.private,
    )
    return replay(job, task.sandbox, task.replays)[0]


def _results(attempt: Attempt[Any], step: Builds) -> dict[str, Any]:
    """On this step's scenarios alone, so that a part which is not written yet costs no other."""
    script, own = attempt.paper.design.script.name, _all(attempt, step)
    run = _run(attempt, own)
    if run.failed and "KeyError" in run.stderr:
        # It may look up one of the other step's scenarios by name.
        again = _run(attempt, attempt.paper.every_scenario | own)
        run = run if again.failed else again
    if run.failed:
        trouble = run.trouble(attempt.task.rubric.limits, {script: b"", **attempt.files})
        raise Failed(trouble, "script-failed", "", Evidence.REPLAYED)
    if (found := results_of(run, own)) is None:
        raise Failed(
            f"{script} gives no results. It should write {RESULTS}, or print JSON: an object with "
            f"a result under the name of each scenario in {SCENARIOS}.",
            evidence=Evidence.REPLAYED,
        )
    return found


def _check_runs(attempt: Attempt[Any], step: Builds) -> None:
    attempt.once(_results, step)


def _check_visible(attempt: Attempt[Any], step: Builds) -> None:
    if wrong := _wrong(attempt, step, attempt.paper.scenarios(step)):
        name, (found, expected) = next(iter(wrong.items()))
        raise _failure(attempt, step, f"for {name}, {found}.", expected)


def _check_hidden(attempt: Attempt[Any], step: Builds) -> Finding:
    hidden, results = attempt.once(_hidden, step), attempt.once(_results, step)
    script = attempt.paper.design.script.name
    known = [results[name] for name in attempt.paper.scenarios(step)]
    if all(results.get(name, known[0]) in known for name in hidden):
        cause = f"its results do not follow from {SCENARIOS}. Compute them from what it holds."
        raise Failed(f"{script}: {cause}", "constants", evidence=Evidence.REPLAYED)
    if wrong := _wrong(attempt, step, hidden):
        shortest = min(wrong, key=lambda name: len(json.dumps(hidden[name])))
        (found, expected), scenario = wrong[shortest], json.dumps(hidden[shortest])
        where = f"For {scenario}" if len(scenario) <= _LONGEST_QUOTED else "In one"
        cause = (
            f"it is right on your scenarios, but wrong on {len(wrong)} of {len(hidden)} that it "
            f"has not seen. {where}, {found}."
        )
        raise _failure(attempt, step, cause, expected)
    return Finding(Evidence.REPLAYED)


def _wrong(
    attempt: Attempt[Any], step: Builds, scenarios: Mapping[str, Scenario]
) -> dict[str, tuple[str, str]]:
    """Against the reference, or the honest reading that comes closest."""
    readings: list[Variation | None] = [None]
    if attempt.task.rubric.standard is Standard.LAB:
        readings += [variation for variation in step.variations if not variation.mistake]
    closest = None
    for reading in readings:
        wrong = dict(_differences(attempt, step, scenarios, reading))
        closest = wrong if closest is None or len(wrong) < len(closest) else closest
        if not wrong:
            break
    return closest or {}


def _differences(
    attempt: Attempt[Any],
    step: Builds,
    scenarios: Mapping[str, Scenario],
    variation: Variation | None,
) -> Iterator[tuple[str, tuple[str, str]]]:
    script, results = attempt.paper.design.script, attempt.once(_results, step)
    for name, scenario in scenarios.items():
        expected, result = _solved(script, variation, json.dumps(scenario)), results.get(name, {})
        if name not in results:
            yield name, ("there is no result", "")
        elif cause := malformed(result, expected):
            yield name, (f"its result {cause}", "")
        elif place := difference(result, expected, attempt.tolerances["script"]):
            objection = step.objection and step.objection(scenario, result)
            yield name, (objection or f"{place[0]}, which is wrong", place[1])


def _failure(attempt: Attempt[Any], step: Builds, cause: str, expected: str) -> Failed:
    message = f"{attempt.paper.design.script.name}: {cause}"
    for slip in step.variations:
        if slip.mistake and not any(_differences(attempt, step, _all(attempt, step), slip)):
            return Failed(f"{message} {slip.hint}", slip.mistake, expected, Evidence.REPLAYED)
    return Failed(message, None, expected, Evidence.REPLAYED)
