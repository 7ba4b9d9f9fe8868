"""What needs a person is decided by a failure's cause, and not by the words of its message."""

import shutil

import pytest

from batchlab.marks import queue
from batchlab.marks.report import read_report
from reviewing import grade, hand_in
from support import batchlab, lay_out


def test_only_a_file_with_something_in_it_is_queued_as_unreadable(tmp_path):
    for id, size in {"empty": b"", "absent": b"3", "binary": b"\x89PNG\0\0\0\1\2"}.items():
        hand_in(tmp_path, id, size_txt=size)
    (tmp_path / "uploads/absent/size.txt").unlink()
    grade(tmp_path)
    report = read_report(tmp_path / "marks/report.json")
    assert {mark.steps[0].mistake for mark in report.submissions} == {"unreadable-file"}
    unreadable = (item for item in queue.items(report) if item.doubt is queue.Doubt.UNREADABLE)
    assert [item.marks[0].id for item in unreadable] == ["binary"]


@pytest.mark.parametrize(("lab", "held"), [("token-budget", True), ("batching", False)])
def test_only_a_sheet_of_answers_proves_another_variant(tmp_path, lab, held):
    """The folder's record is ada's own, and its results are bo's."""
    for id in ("ada", "bo"):
        assert not batchlab("solve", lab, tmp_path / id, f"--student={id}").returncode
    work = shutil.copytree(tmp_path / "bo", tmp_path / "up/ada")
    lay_out(work, {"batchlab.json": (tmp_path / "ada/batchlab.json").read_bytes()})
    options = ("--variants", "--out=marks", "--jobs=1", "--allow-unisolated")
    batchlab("grade", "up", f"--lab={lab}", *options, cwd=tmp_path)
    (mark,) = read_report(tmp_path / "marks/report.json").submissions
    assert "stale-or-other-variant" in [step.mistake for step in mark.steps]
    assert ("variant" in mark.open_doubts) == held
