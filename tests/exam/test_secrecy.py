"""The public package does not answer an exam, and the instructor's `solve` does."""

import json
import re
from functools import cache
from statistics import fmean

import pytest

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.course.settings import load_course
from batchlab.interview import scorecard
from batchlab.kit.choices import Choice
from batchlab.kit.interview_lab import InterviewLab
from batchlab.kit.variant import variant_of
from exams import exam_in, marked, sealed, solved
from support import ALL_VARIANTS, slow_except

CANDIDATES = [f"c{n}" for n in range(20 if ALL_VARIANTS else 1)]
INTERVIEW_LABS = [lab.name for lab in catalog.load_all() if isinstance(lab, InterviewLab)]


def without_numbers(text):
    return re.sub(r"\d[\d,.]*", "", text)


@cache
def public_sheets(lab):
    """What `interview --sheet` prints for a few students."""
    workloads = (load_course().workload(lab, f"s{n}").data for n in range(8))
    return [variant_of(lab, workload).questions for workload in workloads]


def copied_answers(lab, variant):
    """From the public question whose wording is closest, and a choice by its option's text."""
    filled = {}
    for name, own in variant.questions.items():
        asked = [sheet[name] for sheet in public_sheets(lab)]
        key = max(asked, key=lambda question: question.text == own.text).key
        filled[name] = key.answer
        if isinstance(key, Choice):
            right = without_numbers(key.options[key.right].text)
            same = (k for k, o in own.key.lettered.items() if without_numbers(o.text) == right)
            filled[name] = next(same, "a")
    return filled


def best_use_of_the_package(lab, course, student):
    """`solve` with the course's name and the candidate's id, and then the public answer sheets."""
    public = load_course()._replace(name=course.name).workload(lab, student).data
    files = sealed(lab, course, student) | materials.solution(lab, public)
    if isinstance(lab, InterviewLab):
        variant = variant_of(lab, course.workload(lab, student).data)
        claims = lab.expected(public)["answers.yaml"]
        files["answers.yaml"] = variant.answer_sheet(claims | copied_answers(lab, variant))
    return files


@pytest.mark.parametrize("name", slow_except(["batching", *INTERVIEW_LABS], catalog.bundled()))
def test_the_package_earns_about_chance_and_the_instructor_all(tmp_path, name):
    lab, course = exam_in(tmp_path, name)
    beyond_chance, earned, by_luck = [], [], []
    for student in CANDIDATES:
        right = marked(lab, course, solved(lab, course, student), student)
        assert (right.score, right.max_score) == (100, 100), right
        copied = marked(lab, course, best_use_of_the_package(lab, course, student), student)
        chances = {step.number: 0 for step in lab.steps}
        if isinstance(lab, InterviewLab):
            variant = variant_of(lab, course.workload(lab, student).data)
            chances = {step.number: scorecard.guess_chance(variant, step) for step in lab.steps}
        # An unverified pass waits for the examiner.
        won = [step for step in copied.steps if step.points and not step.is_unverified]
        expected = sum(step.max_points * chances[step.step] for step in copied.steps)
        beyond_chance.append(sum(step.points for step in won) - expected)
        earned += [step.step for step in won]
        by_luck += [step.step for step in won if chances[step.step]]
    print(f"{name}: {fmean(beyond_chance):.1f} points beyond chance, from steps {sorted(earned)}")
    # One candidate is too few for a mean. But two servers may well agree within a tolerance.
    assert fmean(beyond_chance) < 15 if ALL_VARIANTS or name == "diagnosis" else earned == by_luck


@pytest.mark.parametrize("name", INTERVIEW_LABS)
def test_a_script_that_leaves_out_any_one_rule_fails(tmp_path, name):
    lab, course = exam_in(tmp_path, name)
    for student in CANDIDATES:
        files = solved(lab, course, student)
        script = variant_of(lab, course.workload(lab, student).data).script
        for rule in script.rules:
            source = script.without(rule).following_the_rules(lab.script.read_text())
            result = marked(lab, course, files | {lab.script.name: source.encode()}, student)
            assert result.score < 100, rule


@pytest.mark.parametrize("name", INTERVIEW_LABS)
def test_a_sealed_folder_holds_no_seed_and_no_case(tmp_path, name):
    lab, course = exam_in(tmp_path, name, [step.number for step in catalog.load(name).steps])
    files, seed = sealed(lab, course), json.loads(course.workload(lab, "ada").data)["seed"]
    assert seed > 2**64
    assert lab.input_name not in files
    assert not [path for path, data in files.items() if str(seed)[:12].encode() in data]


def test_variants_follow_from_the_secret(tmp_path):
    lab, one = exam_in(tmp_path / "one", "token-budget")
    _, other = exam_in(tmp_path / "other", "token-budget", secret="another")
    assert one.workload(lab, "Ada").data == one.workload(lab, "ada").data
    assert one.workload(lab, "ada").data != other.workload(lab, "ada").data


def test_a_key_serves_its_own_lab_only(tmp_path):
    lab, course = exam_in(tmp_path, "token-budget")
    exported = course._replace(secret=course.key(lab))
    assert course.secret not in exported.secret
    assert exported.workload(lab, "ada") == course.workload(lab, "ada")
    assert exported.hidden_seed(lab, "ada") == course.hidden_seed(lab, "ada")
    with pytest.raises(Exception, match="not for batching"):
        exported.key(catalog.load("batching"))


def test_feedback_quotes_neither_the_hidden_workload_nor_the_script(tmp_path):
    lab, course = exam_in(tmp_path, "token-budget")
    leak = b"raise SystemExit('leaked ' + open('scenarios.json').read().split('budget')[-1][:9])"
    result = marked(lab, course, solved(lab, course) | {"planner.py": leak})
    step = result.steps[5]
    assert (step.mistake, "leaked" in step.detail) == ("script-failed", True)
    assert not [step for step in result.steps if "leaked" in step.message]


def test_the_public_script_is_named_as_such(tmp_path):
    lab, course = exam_in(tmp_path, "token-budget")
    result = marked(lab, course, solved(lab, course) | {"planner.py": lab.script.read_bytes()})
    assert [step.mistake for step in result.steps[5:]] == ["usual-rules", None]
