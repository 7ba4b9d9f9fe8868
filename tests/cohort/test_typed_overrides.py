"""An override belongs to the upload that it was made for."""

import shutil

from reviewing import grade, hand_in
from support import edit, lay_out
from terms import table

FIVE = {"marks/overrides.yaml": "format: 1\noverrides: {ada: {1: {points: 5, reason: Half}}}"}


def scores(folder):
    """None is final, because the essay is never marked."""
    return {row["id"]: row["provisional_score"] for row in table(folder / "marks/gradebook.csv")}


def test_a_typed_override_does_not_follow_a_new_upload(tmp_path):
    hand_in(tmp_path, "ada", size_txt="wrong")
    grade(tmp_path)
    grade(lay_out(tmp_path, FIVE | {"uploads/ada/.DS_Store": "opened"}))
    assert scores(tmp_path) == {"ada": "10"}
    hand_in(tmp_path, "ada", size_txt="right")
    assert "ada, step 1: you gave 5 points. The upload has changed" in grade(tmp_path)
    assert scores(tmp_path) == {"ada": "15"}
    edit(tmp_path / "marks" / "overrides.yaml", "points: 5", "points: 6")
    assert "Need attention: 1." in grade(tmp_path)
    assert scores(tmp_path) == {"ada": "11"}

    # With nothing left to say which upload it was for, it is applied and also queued.
    shutil.rmtree(tmp_path / "marks" / ".batchlab")
    assert "Need attention: 2." in grade(tmp_path)
    assert scores(tmp_path) == {"ada": "11"}


def test_an_override_typed_just_before_a_new_upload_is_for_the_old_one(tmp_path):
    hand_in(tmp_path, "ada", size_txt="wrong")
    grade(tmp_path)
    hand_in(lay_out(tmp_path, FIVE), "ada", size_txt="right")
    assert "no longer apply" in grade(tmp_path)
    assert scores(tmp_path) == {"ada": "15"}
