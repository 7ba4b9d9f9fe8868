"""The scenarios of a build step, and how a script's results are compared."""

import json

import pytest

from batchlab.core.rules import GraderError
from batchlab.core.script_run import ScriptRun
from batchlab.kit.scenarios import (
    Scenarios,
    Script,
    Variation,
    difference,
    hidden_scenarios,
    malformed,
    results_of,
    solver,
)
from interview_labs import result_of, solved, variant_for, without

LAB = "token-budget"


@pytest.mark.parametrize(
    ("value", "wanted", "agrees"),
    [
        (1000.4, 1000, False),
        (1000.9, 1000.0, True),
        (1001.1, 1000.0, False),
        (8, 8.4, True),
        (7, 7.4, False),
        (" KV ", "kv", True),
    ],
)
def test_a_scripts_value(value, wanted, agrees):
    assert (difference({"x": value}, {"x": wanted}, 0.001) is None) == agrees


@pytest.mark.parametrize(
    ("wanted", "kind"), [([1], "a number"), (["kv"], "a word"), ([], "a list")]
)
def test_a_number_where_a_list_belongs(wanted, kind):
    assert malformed({"x": 1}, {"x": wanted}).endswith(kind)


@pytest.mark.parametrize(
    "said", [b'{"a": {"x": 1}}\n{"b": {"x": 2}}', b'{"a": {"x": 1, "ok": true}, "b": {"x": 2}}']
)
def test_results_as_one_object_or_one_a_line(said):
    found = results_of(ScriptRun("a.py", 0, stdout=said), {"a": 0, "b": 0})
    assert {name: result["x"] for name, result in found.items()} == {"a": 1, "b": 2}


def test_a_rare_mistake_gets_a_hidden_scenario_of_its_own(tmp_path):
    script = tmp_path / "toy.py"
    script.write_text("def solve(s):\n    return {'x': s['n']}\n")

    def drawn(new, mistake="slip"):
        numbers = iter(range(1000))
        slip = Variation(
            "rare", "{'x': s['n']}", f"{new} if s['n'] > 99 else {{'x': s['n']}}", mistake
        )
        step = Scenarios("toy", lambda _: {"n": next(numbers)}, (slip,))
        return [
            scenario["n"] for scenario in hidden_scenarios(Script(script), step, "seed").values()
        ]

    assert drawn("{'x': 0}") == drawn("{}") == [*range(24), 100]
    assert drawn("{'x': 0}", None) == [*range(24)]
    with pytest.raises(GraderError, match="does not hold"):
        solver(Script(script), Variation("gone", "no such text", ""))


def built(respond, **files):
    """The first build step, for a script that maps the scenarios to a run. And its job."""
    jobs = []

    def replay(job):
        jobs.append(job)
        return [respond(json.loads(job.input))]

    files = without(solved(LAB), "sweep/") | files
    return result_of(LAB, files, replayer=replay).steps[5], jobs[0]


def printing(change=lambda name, scenario: scenario, variation=None):
    def respond(scenarios):
        solve = solver(variant_for(LAB).script, variation)
        results = {name: solve(change(name, scenarios[name])) for name in scenarios}
        return ScriptRun("planner.py", 0, stdout=json.dumps(results).encode())

    return respond


PLAIN = variant_for(LAB).lab.steps[5].subjects(Scenarios)[0]
VISIBLE = PLAIN.visible(variant_for(LAB).seed)


@pytest.mark.parametrize(
    ("respond", "mistake"),
    [
        (lambda _: ScriptRun("planner.py", 1), "script-failed"),
        (lambda _: ScriptRun("planner.py", 0), None),
        (printing(lambda name, _: VISIBLE.get(name, VISIBLE["plain-1"])), "constants"),
        (printing(lambda _, scenario: scenario | {"budget": 9999}), None),
        (printing(variation=PLAIN.variations[0]), PLAIN.variations[0].mistake),
    ],
)
def test_a_wrong_script_fails_on_the_evidence_of_its_replay(respond, mistake):
    step, _ = built(respond)
    assert (step.status, step.evidence, step.mistake) == ("failed", "replayed", mistake)


def test_a_script_keeps_its_small_companions():
    _, job = built(printing(), small=b"x" * 256 * 1024, large=b"x" * (256 * 1024 + 1))
    assert ("small" in job.files, "large" in job.files) == (True, False)


def test_a_wrong_answer_does_not_block_a_script():
    sheet = {"answers.yaml": solved(LAB, itl_change="5%")["answers.yaml"]}
    assert built(lambda _: ScriptRun("planner.py", 1), **sheet)[0].status == "failed"
