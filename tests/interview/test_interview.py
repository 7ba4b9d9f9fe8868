"""`batchlab interview`."""

import json

import pytest
from typer.testing import CliRunner

from batchlab.cli._app import build
from batchlab_reference.errors import InputError
from interview_labs import NAMES, variant_for
from support import conforms

LAB = "--lab=token-budget"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")


def interview(*options, typed=()):
    lines = "".join(f"{line}\n" for line in typed)
    run = CliRunner().invoke(
        build("interview"), ["interview", *options], lines, catch_exceptions=False
    )
    assert run.exit_code == 0
    return " ".join(run.output.split())


def test_right_answers_to_every_lab_fill_the_scorecard(tmp_path):
    questions = [q for name in sorted(NAMES) for q in variant_for(name, "Ada").questions.values()]
    said = interview("--student=Ada", typed=[question.key.answer for question in questions])
    assert said.count("Right.") == len(questions)
    assert "Topic base senior staff all" in said
    assert f"{len(questions)}/{len(questions)} The answers are in interview-ada.json" in said
    assert conforms(json.loads((tmp_path / "interview-ada.json").read_text()), "interview")


def test_the_explanation_waits_for_an_answer():
    said = interview(LAB, typed=["", "no idea", "case"])
    assert "That answer is 'no idea'. Give a percentage" in said
    assert said.count("| Requests/s |") == 2
    assert "798 / 574" not in said
    said = interview(LAB, typed=["28%", "quit"])
    assert (
        "Not right. A change is a share of the figure before it. The answer: +39% 798 / 574" in said
    )


def test_it_resumes_where_it_stopped():
    interview(LAB, typed=["39%", "skip"])
    said = interview(LAB, typed=["itl"])
    assert ("1 of 11" in said, "3 of 11" in said) == (False, True)
    assert "Evidence 1/1 - - 1/1 Reading results 1/2 - - 1/2 All topics 2/3" in said
    assert "1 of 11" in interview(LAB, "--restart")


def test_no_other_file_is_overwritten(tmp_path):
    interview(LAB, typed=["39%"])
    with pytest.raises(InputError, match="another student's case"):
        interview(LAB, "--student=bo", "--progress=interview.json")
    (tmp_path / "mine.json").write_text("[1]")
    with pytest.raises(InputError, match="no saved interview"):
        interview(LAB, "--progress=mine.json", "--restart", typed=["39%"])
    assert (tmp_path / "mine.json").read_text() == "[1]"
    with pytest.raises(InputError, match="no interview questions"):
        interview("--lab=batching")


def test_the_sheet_has_the_answers_and_the_wrong_ones(tmp_path):
    said = interview(LAB, "--sheet")
    assert said.count("**Expected:**") == 11
    assert "**Expected:** +39%" in said
    assert "- +28.1%: A change is a share" in said
    assert "the table does not prove it" in said
    assert not list(tmp_path.iterdir())


def test_a_saved_answer_in_an_earlier_wording_is_asked_for_again(tmp_path):
    interview(LAB, typed=["39%", "-21%", "itl", "no", "b"])
    saved = tmp_path / "interview.json"
    assert "5 of 11" not in interview(LAB)
    saved.write_text(saved.read_text().replace('"b"', '"The text that it once had."'))
    assert "5 of 11" in interview(LAB)
