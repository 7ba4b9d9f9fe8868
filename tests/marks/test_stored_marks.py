"""released/ holds what the first release stored for two students. It must open as it is."""

import json
import shutil
from pathlib import Path

import pytest

from batchlab.cohort.journal import open_journal
from batchlab.marks import final
from batchlab.marks.report import as_json, read_report
from batchlab.review.folder import MarksFolder
from batchlab_reference.errors import InputError
from support import copy_of, edit, grade_cohort, lay_out
from terms import grade, run, set_up, table

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def out(tmp_path):
    shutil.copytree(RELEASED, out := tmp_path / "marks")
    (out / ".batchlab").mkdir()
    (out / "journal.jsonl").rename(out / ".batchlab" / "journal.jsonl")
    return out


def test_a_report_opens_whole():
    report = read_report(RELEASED / "report.json")
    written = json.loads(report.dump())
    for entry in written["submissions"]:
        assert entry.pop("final") == (not entry.pop("causes"))
    assert written == json.loads((RELEASED / "report.json").read_text())
    ada, bo = report.submissions
    assert (ada.grade, bo.grade, bo.steps[7].override.graded_points) == (100, 90, 0)


def test_a_journal_opens_whole(out):
    lines = map(json.loads, (RELEASED / "journal.jsonl").read_text().split("\n")[1:])
    stored = {line["entry"]["id"]: line for line in lines if "entry" in line}
    with open_journal(out, "batching") as journal:
        assert journal.results.keys() == stored.keys() == {"ada", "bo"}
        for id, graded in journal.results.items():
            assert json.loads(json.dumps(as_json(graded.entry))) == stored[id]["entry"]
            assert len(graded.charts) == len(stored[id]["charts"]) == 3


def test_regrading_keeps_the_overrides_and_moves_no_mark(out, tmp_path):
    copy_of("honest-event-driven", tmp_path / "uploads" / "ada")
    copy_of("wrong-mean-ttft", tmp_path / "uploads" / "bo")
    lay_out(out, {"feedback/ada.html": "As written.", "feedback/bo.html": "See me."})
    run, entries = grade_cohort(tmp_path / "uploads", out, "--jobs=1", "--allow-unisolated")
    assert (entries["bo"]["score"], "moved" in run.stdout) == (90, False)
    assert not list(out.rglob("*.edited-*"))
    assert (out / "earlier-feedback/bo.html").read_text() == "See me."
    assert run.stdout.count("earlier-feedback") == 1


def test_an_override_is_not_carried_over_to_work_that_has_changed(out, tmp_path):
    for id in ("ada", "bo"):
        copy_of("honest-event-driven", tmp_path / "uploads" / id)
    run, entries = grade_cohort(tmp_path / "uploads", out, "--jobs=1", "--allow-unisolated")
    assert entries["bo"]["score"] == 100
    assert "bo, step 8: you gave 5 points. The upload may have changed" in run.stdout


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 2', "format 2 needs a newer batchlab"),
        ('"score": 90', '"score": 95', "bo: the score does not fit"),
        ('"score": 90, "max_score": 100', '"score": 90, "max_score": 90', "does not fit"),
    ],
)
def test_a_report_that_is_refused(out, old, new, words):
    edit(out / "report.json", old, new)
    with pytest.raises(InputError, match=words):
        read_report(out / "report.json")


def test_reviewed_marks_open_and_their_unverified_points_wait(tmp_path):
    """reviewed/ is from the second release. ada's and bo's essays are marked, and cy's is not."""
    shutil.copytree(RELEASED.with_name("reviewed"), out := tmp_path / "marks")
    (out / ".batchlab").mkdir()
    for name in ("graded.json", "journal.jsonl"):
        (out / name).rename(out / ".batchlab" / name)
    export = ("export", "canvas", "marks", "--course=course", "--out=canvas.csv")
    said = run(set_up(tmp_path), *export)
    assert "An earlier batchlab graded these" in said
    assert "may quote the hidden workload" in run(tmp_path, *export, "--feedback=f.zip", expect=2)
    assert "bo has no final mark, and is left out. Step 1 passed, but nothing confirms" in said
    assert [(r["Student"], r["essay"]) for r in table(tmp_path / "canvas.csv")[1:]] == [
        ("ada", "33")
    ]
    marks = MarksFolder(out).marks.values()
    assert [(m.score, final.is_final(m)) for m in marks] == [(33, True), (33, False), (5, False)]
    assert not out.stat().st_mode & 0o077


def test_a_whole_score_from_the_review_waits_when_the_lab_changes_its_worth(tmp_path):
    lay_out(set_up(tmp_path), {"up/ada.zip": "torn"})
    grade(tmp_path)
    folder = MarksFolder(tmp_path / "marks")
    folder.decide(folder.items[0], 40, "Shown in office hours.")
    for worth, outcome in ((50, (40, True)), (0, (0, False))):
        rubric = f"format: 1\nlab: first\npoints: {{1: {worth}}}"
        lay_out(tmp_path, {"course/first/rubric.yaml": rubric, "course/first/workload.json": "7"})
        grade(tmp_path)
        (mark,) = MarksFolder(tmp_path / "marks").marks.values()
        assert (mark.score, final.is_final(mark)) == outcome
    assert "when the lab was worth 100 points" in final.explained(mark)
