"""How the rules find and use an answer sheet."""

import pytest

from interview_labs import result_of, solved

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
