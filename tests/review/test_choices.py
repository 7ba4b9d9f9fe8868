"""Choosing the upload, the owner and the time."""

import errno
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from batchlab.marks.overrides import current_report
from batchlab.review import forms
from batchlab.review.folder import MarksFolder, Refused
from batchlab_reference.errors import InputError
from support import edit, lay_out, zipped
from terms import done, entries, grade, repository, run, set_up, table, work

ROSTER = "id,name\nada,Ada\nbo,Bo\n"
DATES = """timezone: Europe/Paris
labs: {first: {due: 2027-02-01 12:00, late: {percent_per_day: 10}}}
extensions: {bo: {first: 2027-02-03 12:00}}
"""


def scores(folder):
    return [(row["id"], row["score"]) for row in table(folder / "marks/gradebook.csv")]


def item(review, id, key):
    return next(one for one in review.items if (one.marks[0].id, one.key) == (id, key))


def choose(review, id, key, value, **shown):
    with review.locked():
        one = item(review, id, key)
        form = {"version": forms.version(one), "work": review.subject(one, key)[1]} | shown
        return review.save([forms.picked(review, one, form | {"choice": value})])


def undo(review, saved):
    with review.locked():
        review.undo(saved)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = set_up(tmp_path_factory.mktemp("class"), DATES, ROSTER)
    files = work((1,), prefix="up/ada/") | work((1, 2), prefix="up/who/")
    grade(lay_out(folder, files | {"up/ada.zip": zipped(work())}))
    return folder


@pytest.fixture
def folder(graded, tmp_path):
    return shutil.copytree(graded, tmp_path / "class")


@pytest.fixture
def review(folder):
    return MarksFolder(folder / "marks")


def test_choices_apply_at_once_and_hold_until_a_newer_upload(folder, review):
    choose(review, "ada", "upload", "ada #2")
    choose(review, "who", "owner", "bo")
    assert scores(folder) == [("ada", ""), ("bo", "")]
    for id in ("ada", "bo"):
        choose(review, id, "time", "2027-02-03 12:30")
    assert (scores(folder), review.waiting) == ([("ada", "70"), ("bo", "70")], [])
    assert sorted(page.stem for page in folder.glob("marks/feedback/*")) == ["ada", "bo"]
    review.decide(review.item(next(iter(review.marks)), "3"), 0, "Copied.")
    assert len(current_report(folder / "marks").submissions) == 2

    said = grade(folder, "--redo=bo")
    assert scores(folder) == [("ada", "50"), ("bo", "70")]
    assert ("moved" in said, "fit no upload" in said, "1 graded now" in said) == (
        False,
        False,
        True,
    )
    assert entries(folder / "marks")["bo"]["handed_in"] == "2027-02-03T12:30:00+01:00"
    run(folder, "export", "canvas", "marks", "--out=canvas.csv")

    grade(lay_out(folder, work(prefix="up/ada/") | work(prefix="up/who/")))
    assert not any(score for _, score in scores(folder))
    assert entries(folder / "marks").keys() == {"ada", "ada #2", "who"}


def test_each_choice_can_be_undone(folder, review):
    before = scores(folder), (folder / "marks/report.json").read_text()
    saved = [choose(review, "who", "owner", "ada")]
    assert [id for id, _ in scores(folder)] == ["ada", "ada #2", "ada #3", "bo"]
    saved.append(choose(review, "ada", "upload", "who"))
    saved.append(choose(review, "ada", "time", "2027-02-01 11:00"))
    assert scores(folder) == [("ada", "80"), ("bo", "")]
    for one in reversed(saved):
        undo(review, one)
    assert (scores(folder), (folder / "marks/report.json").read_text()) == before


def test_a_choice_that_is_refused(review):
    shown = forms.version(item(review, "who", "owner"))
    with pytest.raises(Refused, match="from the list"):
        choose(review, "who", "owner", "cy")
    with pytest.raises(Refused, match="not a date"):
        choose(review, "who", "time", "Monday")
    choose(review, "who", "owner", "bo")
    with pytest.raises(Refused, match=r"decided elsewhere.*You chose bo"):
        choose(review, "bo", "owner", "ada", version=shown)
    with pytest.raises(Refused, match="Other work has come"):
        choose(review, "ada", "upload", "ada", work="of other uploads")
    assert not forms.acceptance(item(review, "bo", "owner"))
    assert not forms.acceptance(item(review, "ada", "upload"))


def test_a_choice_that_is_edited_by_hand_does_not_go_out_unapplied(folder, review):
    choose(review, "who", "time", "2027-02-01 11:00")
    edit(folder / "marks/overrides.yaml", 'choice: "2027-02-01', 'choice: "2027-02-02')
    with pytest.raises(InputError, match="not those in the report"):
        current_report(folder / "marks")
    edit(folder / "marks/overrides.yaml", "2027-02-02", "soon")
    with pytest.raises(InputError, match=r"who: .* is not a date"):
        review.refresh()


def test_another_owners_variant_is_graded_by_the_next_run(tmp_path):
    set_up(tmp_path, "variants: true\n", ROSTER)
    run(tmp_path, "start", "first", "given", "--course=course", "--student=bo")
    grade(lay_out(tmp_path, done(tmp_path / "given", prefix="up/who/")))
    saved = choose(review := MarksFolder(tmp_path / "marks"), "who", "owner", "bo")
    waits = item(review, "bo", "regrade")
    assert ("`batchlab grade` again" in waits.causes[0].text, forms.acceptance(waits)) == (1, None)
    assert dict(scores(tmp_path))["bo"] == ""
    grade(tmp_path)
    assert dict(scores(tmp_path)) == {"ada": "", "bo": "100"}
    undo(review, saved)
    assert item(review, "who", "regrade") in review.waiting


def test_the_commit_for_a_chosen_time_is_graded_by_the_next_run(tmp_path):
    first, second = (datetime(2027, 2, 1, hour, tzinfo=UTC) for hour in (9, 15))
    repository(set_up(tmp_path, DATES) / "up/ada", [(first, work((1,))), (second, work())])
    grade(tmp_path)
    choose(review := MarksFolder(tmp_path / "marks"), "ada", "time", "2027-02-01 16:05")
    assert (item(review, "ada", "regrade").decision, scores(tmp_path)) == (None, [("ada", "")])
    grade(tmp_path)
    assert scores(tmp_path) == [("ada", "90")]


def test_an_earlier_result_is_accepted_for_one_upload_only(tmp_path):
    def hand_in(text, expect=3):
        grade(lay_out(tmp_path, {"up/ada/one.txt": text}), expect=expect)
        return scores(tmp_path)

    fails = '1 / (not work.text(name).startswith("!"))\n            assert work'
    edit(set_up(tmp_path) / "labs/first/__init__.py", "assert work", fails)
    assert (hand_in("7", 0), hand_in("!")) == ([("ada", "50")], [("ada", "")])
    review = MarksFolder(tmp_path / "marks")
    review.decide(item(review, "ada", "stale"), None, "Seen.")
    assert (scores(tmp_path), hand_in("!!")) == ([("ada", "50")], [("ada", "")])


def test_a_full_disk_loses_no_decision(folder, review, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    choose(review, "who", "owner", "bo")
    before = (folder / "marks/overrides.yaml").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        with pytest.raises(InputError, match=r"overrides\.yaml.*No space left"):
            choose(review, "bo", "time", "2027-02-01 11:00")
    assert (folder / "marks/overrides.yaml").read_bytes() == before
    assert not list(folder.rglob("*.part"))
    choose(review, "bo", "time", "2027-02-01 11:00")
    assert dict(scores(folder))["bo"] == "80"
