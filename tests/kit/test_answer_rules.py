"""How the rules find and use an answer sheet."""

import re

import pytest

from interview_labs import result_of, solved, without

LAB = "token-budget"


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


@pytest.mark.parametrize(
    ("answers", "number", "mistake"),
    [
        ({"itl_change": "a lot"}, 1, "unreadable-answer"),
        ({"itl_change": "39%\nitl_change: 28%"}, 1, "unreadable-answer"),
        ({"itl_change": "\nitl_chnage: 39%"}, 1, "unreadable-answer"),
        ({"itl_change": '"39%\nas the table shows'}, 1, "unreadable-answer"),
        ({"itl_verdicts": "worse and worse"}, 9, "unreadable-answer"),
        ({"confirmed": "the stalls", "clock_explains": "hardly"}, 3, "unreadable-answer"),
        ({"confirmed": "the stalls", "clock_explains": "yes"}, 3, "blames-the-clock"),
        ({"confirmed": "both", "clock_explains": "hardly"}, 3, "medians-prove-it"),
    ],
)
def test_an_unreadable_answer_goes_to_a_person_unless_its_step_is_lost(answers, number, mistake):
    step = result_of(LAB, without(solved(LAB, **answers), "planner.py")).steps[number - 1]
    assert (step.status, step.points, step.mistake) == ("failed", 0, mistake)
    assert step.message.count("a person will read it") == (mistake == "unreadable-answer")


@pytest.mark.parametrize(("letter", "mistake"), [("a", None), ("b", "same-work-same-latency")])
def test_an_option_is_known_by_the_text_that_the_sheet_has(letter, mistake):
    typed = "As it was once worded, or nearly so."
    sheet = solved(LAB, spare_compute=typed)["answers.yaml"].decode()
    start = sheet.index("Step 10")
    old = f"#   {letter}) As it was once worded,\n#      or nearly so."
    reworded = re.sub(rf"#   {letter}\) .*(\n#      .*)*", old, sheet[start:], count=1)
    assert sheet_only(sheet.encode()).steps[9].mistake == "unreadable-answer"
    assert sheet_only((sheet[:start] + reworded).encode()).steps[9].mistake == mistake
