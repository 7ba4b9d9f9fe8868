"""The edges of an interview lab's keys, and of the rules that read answers and scripts."""

import json
from unittest import mock

import pytest

from batchlab.core.model import GraderError
from batchlab.measurements.verdicts import Comparison, Verdicts
from batchlab.sandbox.runs import ScriptRun
from batchlab.steps import build
from batchlab.steps.choices import Choice, Option, Selection, Word
from batchlab.steps.design import Builds, Variation
from batchlab.steps.figures import Figure, Trap
from batchlab.steps.questions import Miss, Unreadable
from batchlab.steps.results import difference, malformed, results_of
from batchlab.steps.units import Unit
from batchlab_reference.solutions.comparison import verdict
from interview_labs import paper_of, result_of, solved, without

LAB = "token-budget"
LETTER = Choice((Option("A longer step", "long"), Option("A shorter step")), 1)
RUNS = Selection(frozenset({3, 6}), 8, Miss("", "too-few"), Miss("", "too-many"))
WORD = Word("no", {"yes": Miss("", "yes"), "no": Miss("", "no")})
LOW, HIGH = (100, 110, 120), (200, 210, 220)
TWO = Verdicts([Comparison(1, "at 1", LOW, HIGH), Comparison(2, "at 2", LOW, LOW)])


def one(before, after):
    return Verdicts([Comparison(1, "at 1", before, after)])


def judged(key, typed):
    try:
        miss = key.judge(typed, 0.02)
    except Unreadable:
        return "refused"
    return (miss.mistake or "wrong") if miss else "right"


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        (Figure(8.4, Unit.NUMBER), "8", "right"),
        (Figure(7.4, Unit.NUMBER), "7", "refused"),
        (Figure(0.044, Unit.SHARE), "4%", "right"),
        (Figure(0.034, Unit.SHARE), "3%", "refused"),
        (Figure(0.3, Unit.TIME_CHANGE, slack=0.013), "31.3%", "right"),
        (Figure(0.3, Unit.TIME_CHANGE), "31.3%", "wrong"),
        (Figure(30.0, Unit.NUMBER), "-30", "wrong"),
        (Figure(0.3, Unit.SHARE), "130%", "wrong"),
        (Figure(145, Unit.MILLISECONDS), "0.1450", "wrong-unit"),
        (Figure(9212, Unit.COUNT), "9.213", "wrong"),
        (Figure(9212, Unit.COUNT), "9212.01", "refused"),
        (LETTER, "b) A", "refused"),
        (LETTER, "b) A longer", "refused"),
        (LETTER, "b) A lo", "right"),
        (WORD, "no y axis shows it", "right"),
        (RUNS, "3", "too-few"),
        (RUNS, "3, 7", "too-many"),
        (RUNS, "3, 6 (maybe 7)", "refused"),
        (TWO, "higher, not confirmed, I think", "refused"),
        (TWO, "2: higher, not confirmed", "refused"),
        (TWO, "1: lower, 1: higher, 2: not confirmed", "refused"),
        (one(LOW, (120.5, 200, 900)), "not confirmed", "right"),
        (one(LOW, (121, 200, 900)), "not confirmed", "missed-difference"),
        (one(LOW[:2], HIGH), "higher", "too-few-seeds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_key(key, typed, expected):
    assert judged(key, typed) == expected


@pytest.mark.parametrize(
    ("after", "expected"),
    [((1, 2, 99), "lower"), ((1, 2, 100), "not confirmed"), ((1, 2), "not confirmed")],
)
def test_a_fall_needs_three_seeds_a_side_and_a_gap(after, expected):
    assert verdict(LOW, after) == expected


@pytest.mark.parametrize(
    ("key", "answers"),
    [
        (RUNS, ["6", "1, 2, 3, 4, 5, 6, 7, 8"]),
        (TWO, ["higher, higher", "not confirmed, not confirmed"]),
        (
            Figure(5, Unit.COUNT, tuple(Trap(n, f"m{i}", "") for i, n in enumerate((5, 7, 7)))),
            ["7"],
        ),
    ],
)
def test_the_wrong_answers_that_an_audit_tries(key, answers):
    assert list(key.wrong_answers()) == answers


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


def test_a_rare_slip_gets_a_hidden_scenario_of_its_own(tmp_path):
    script = tmp_path / "toy.py"
    script.write_text("def solve(s):\n    return {'x': s['n']}\n")

    def drawn(new, mistake="slip"):
        numbers = iter(range(1000))
        slip = Variation(
            "rare", "{'x': s['n']}", f"{new} if s['n'] > 99 else {{'x': s['n']}}", mistake
        )
        step = Builds("Toy", "toy", lambda _: {"n": next(numbers)}, (slip,))
        return [scenario["n"] for scenario in build.hidden_scenarios(script, step, "seed")]

    assert drawn("{'x': 0}") == drawn("{}") == [*range(24), 100]
    assert drawn("{'x': 0}", None) == [*range(24)]
    with pytest.raises(GraderError, match="does not hold"):
        build.solver(script, Variation("gone", "no such text", ""))


def built(respond, **files):
    """The first build step, for a script that maps the scenarios to a run. And its job."""
    jobs = []

    def replay(job, *_):
        jobs.append(job)
        return [respond(json.loads(job.input))]

    with mock.patch.object(build, "replay", replay):
        return result_of(LAB, without(solved(LAB), "sweep/") | files).steps[5], jobs[0]


def printing(change=lambda name, scenario: scenario, variation=None):
    def respond(scenarios):
        solve = build.solver(paper_of(LAB).design.script, variation)
        results = {name: solve(change(name, scenarios[name])) for name in scenarios}
        return ScriptRun("planner.py", 0, stdout=json.dumps(results).encode())

    return respond


PLAIN = paper_of(LAB).design.steps[5]
VISIBLE = paper_of(LAB).scenarios(PLAIN)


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


def sheet_only(sheet, name="answers.yaml", student=None):
    return result_of(LAB, {name: sheet}, student)


def test_a_missing_sheet_is_named():
    assert sheet_only(b"x", "notes.md").steps[0].message == "answers.yaml: the file is missing."


def test_a_sheet_may_end_in_yml_and_hold_notes():
    result = sheet_only(solved(LAB, notes="I guessed.")["answers.yaml"], "answers.yml")
    assert (result.steps[0].status, result.steps[0].evidence) == ("passed", "recomputed")
    assert result.notes == ("The candidate's notes, not scored: I guessed.",)


@pytest.mark.parametrize(
    ("typed", "mistake", "evidence"),
    [("", "unanswered", "unverified"), ("999%", "stale-or-other-variant", "recomputed")],
)
def test_a_sheet_for_another_case(typed, mistake, evidence):
    step = sheet_only(solved(LAB, itl_change=typed)["answers.yaml"], student="ada").steps[0]
    assert (step.mistake, step.evidence) == (mistake, evidence)
