"""The lab `engine`: honest engines pass, and each known mistake costs its own step."""

import json
from pathlib import Path

import pytest

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.core.storage import files_in
from batchlab.labs.engine.mistakes import MISTAKES
from batchlab_reference.errors import InputError
from batchlab_reference.solutions.engine.sources import PARTS
from engine_labs import exam_variant, failures, judged, variant
from support import ALL_VARIANTS, batchlab, conforms, lay_out

LAB = catalog.load("engine")
WORKLOAD = variant(LAB, "ada")
STUDENTS = [f"s{n}" for n in range(50 if ALL_VARIANTS else 1)]
HONEST = sorted(Path(__file__).with_name("submissions").iterdir())
# One for each kind of diagnosis. `batchlab audit` and ALL_VARIANTS=1 hand in all of them.
SOME = {"mask-off-by-one", "block-kept-after-preemption", "expert-per-token"}


def solved(*edits):
    return materials.solution(LAB, WORKLOAD, edits)


@pytest.mark.slow
@pytest.mark.parametrize("student", STUDENTS)
@pytest.mark.parametrize("folder", HONEST, ids=lambda f: f.name)
def test_an_engine_of_another_design_earns_full_marks(folder, student):
    assert not failures(judged(LAB, variant(LAB, student), files_in(folder), student=student))


@pytest.mark.slow
@pytest.mark.parametrize("student", STUDENTS)
def test_the_reference_earns_all_and_the_starter_nothing(student):
    workload = variant(LAB, student)
    assert not failures(judged(LAB, workload, materials.solution(LAB, workload), student=student))
    started = judged(LAB, workload, materials.starter(LAB, workload), student=student)
    assert {step.mistake for step in started.values()} == {"not-written"}


@pytest.mark.parametrize(
    "mistake",
    [one for one in MISTAKES if ALL_VARIANTS or one.name in SOME],
    ids=lambda one: f"{one.step}-{one.name}",
)
def test_a_known_mistake_costs_its_own_step_and_is_named(mistake):
    results = judged(LAB, WORKLOAD, solved(mistake.edit), None if ALL_VARIANTS else [mistake.step])
    assert list(failures(results)) == [mistake.step]
    assert results[mistake.step].mistake == mistake.name


_WHOLE = "def schedule(self): return {s: s.pending for s in super().schedule()}"
_AGAIN = "super().advance(s, n, t); s.computed -= bool(s.output)"
_IN_GROUPS = "if self.running and len(self.waiting) < 4: return None"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "method", "rule"),
    [
        (3, f"def admit(self):\n  {_IN_GROUPS}\n  return super().admit()", "a request starts"),
        (4, f"def advance(self, s, n, t): {_AGAIN}", "each token is computed"),
        (5, _WHOLE, "no step is over"),
        (6, _WHOLE, "no step is over"),
        (8, _WHOLE, "no step is over"),
        (8, "def admit(self): return None", "every request ends"),
    ],
)
def test_the_rules_that_no_known_mistake_breaks(step, method, rule):
    file, name = PARTS[step].file, PARTS[step].subject.split(".")[1]
    files = solved() | {file: solved()[file] + f"class {name}({name}):\n {method}".encode()}
    assert judged(LAB, WORKLOAD, files, [step])[step].rule.startswith(rule)


def test_a_later_step_runs_on_the_references_earlier_one():
    files = solved() | {"batching.py": materials.starter(LAB, WORKLOAD)["batching.py"]}
    [step] = judged(LAB, WORKLOAD, files, [4]).values()
    assert step.status == "passed"
    assert "ran on the reference's batching.py" in step.message


@pytest.mark.parametrize("step", [4, 5, 6, 8] if ALL_VARIANTS else [4])
def test_the_references_earlier_steps_do_not_pass_a_later_one(step):
    before = PARTS[step - 1 - (step == 8)].subject.split(".")
    text = f"from {before[0]} import {before[1]} as {PARTS[step].subject.split('.')[1]}"
    assert failures(judged(LAB, WORKLOAD, solved() | {PARTS[step].file: text.encode()}, [step]))


@pytest.mark.slow
def test_counts_that_the_engine_reports_are_not_believed():
    """It runs each request alone, and then erases all but one step from the runner's record."""
    cheat = b"""
class Engine(Engine):
    def step(self):
        ended = super().step()
        del self.runner.steps[1:], self.runner.next_tokens[1:]
        return ended
"""
    files = solved() | {"batching.py": solved()["batching.py"] + cheat}
    assert "was returned before its end" in failures(judged(LAB, WORKLOAD, files, [3]))[3]


@pytest.mark.slow
@pytest.mark.parametrize("student", STUDENTS[:20])
def test_in_an_exam_each_file_of_the_public_solution_fails_its_step(student):
    workload = exam_variant(LAB, student)
    right = materials.solution(LAB, workload)
    assert not failures(judged(LAB, workload, right, student=student))
    for step, part in PARTS.items():
        mixed = right | {part.file: solved()[part.file]}
        assert failures(judged(LAB, workload, mixed, [step], student)), step


def test_the_input_of_an_exam_holds_none_of_its_rules():
    with_rules = exam_variant(LAB, "ada")
    without = with_rules[: with_rules.index(b', "rules"')] + b"}"
    assert LAB.inputs(with_rules) == LAB.inputs(without)
    assert len(LAB.exam_rules(with_rules)) == 8


def test_the_files_fit_their_schemas():
    assert conforms(json.loads(WORKLOAD), "engine_workload")
    assert conforms(json.loads(LAB.inputs(WORKLOAD)["examples.json"]), "engine_traffic")


def test_k_judges_only_the_steps_that_it_selects(tmp_path):
    files = solved() | {"attention.py": b"raise SystemExit('not to be run')"}
    run = batchlab("check", lay_out(tmp_path, files), "-k", "step7")
    assert run.returncode == 0
    assert "A KV cache" not in run.stdout
    assert "The other steps were not judged." in run.stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "no workload of this lab"),
        ('{"format": 1, "seed": -1}', "no workload of this lab"),
        ('{"format": 1, "seed": 1, "rules": []}', "only an exam has"),
        ('{"format": 2}', "newer batchlab"),
    ],
)
def test_a_bad_workload_is_refused(tmp_path, text, cause):
    (path := tmp_path / "workload.json").write_text(text)
    with pytest.raises(InputError, match=f"workload.json: .*{cause}"):
        LAB.read_workload(path)
