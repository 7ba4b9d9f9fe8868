"""Whose work is this? A mark that may be another's, or for another workload, waits for a person."""

import json
import tarfile
import zipfile

import pytest

from batchlab.review.folder import MarksFolder
from support import lay_out, zipped
from terms import done, entries, grade, run, set_up, table, work

ROSTER = "id,name,email,canvas_id\nada,Ada,a@x,101\nbo,Bo,b@x,102\ncy,Cy,c@x,103\ndi,Di,d@x,104\n"
SHEET = """Identifier,Full name,Email address,Status,Group,Grade,Maximum Grade
Participant 1,Ada,a@x,,Team B,,10.00
Participant 2,Bo,b@x,,Team A,,10.00
Participant 3,Cy,c@x,,Team A,,10.00
"""


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = set_up(tmp_path_factory.mktemp("given"), "variants: true", ROSTER)
    run(folder, "handout", "first", "--course=course", "--out=.")
    run(folder, "start", "first", "by-mail", "--course=course", "--student=B@x")
    return folder


def doubts(folder):
    found = entries(folder / "marks").items()
    return {id: " ".join(entry.get("doubts", {}).values()) for id, entry in found}


def exported(folder, *options):
    run(folder, "export", "canvas", "marks", "--out=g.csv", "--force", "--provisional", *options)
    return {row["ID"]: row["first"] for row in table(folder / "g.csv")[1:]}


def test_a_canvas_download_with_a_roster(tmp_path, given):
    unrecorded = done(given / "by-mail")
    del unrecorded["batchlab.json"]
    files = {
        "up/ada_101_1_lab.zip": zipped(done(given / "ada")),
        "up/bo_102_2_lab.zip": zipped(unrecorded),
        "up/eve_555_3_lab.zip": zipped(done(given / "ada")),
        "up/C@x.zip": zipped(done(given / "ada")),
    }
    said = grade(lay_out(set_up(tmp_path, "variants: true", ROSTER), files))
    assert ("Layout: Canvas's" in said, "Handed in nothing (1):\n  di Di" in said) == (True, True)
    found = doubts(tmp_path)
    assert (found["ada"], "On the variant of b@x, it scores 100" in found["bo"]) == ("", True)
    assert "eve (555) fits nobody in roster.csv" in found["555"]
    assert "started on the variant of ada, but graded on the variant of cy" in found["cy"]
    assert [row["id"] for row in table(tmp_path / "marks/gradebook.csv") if row["score"]] == ["ada"]
    assert exported(tmp_path, "--out-of=10") == {"101": "10"}
    run(tmp_path, "gradebook", "marks", "--course=course", "--out=t.csv")
    totals = table(tmp_path / "t.csv")
    assert [row["total"] for row in totals] == ["100", "", "", ""]
    assert "unless 555 is theirs" in totals[3]["notes"]

    review = MarksFolder(tmp_path / "marks")
    for id, points in (("bo", 99.5), ("cy", None)):
        review.decide(next(one for one in review.items if one.marks[0].id == id), points, "Seen")
    assert exported(tmp_path) == {"101": "100", "102": "99.5", "103": "0"}


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ("", {}, "graded without variants. Pass --variants"),
        ("", {"course": None}, "for the course 'Serving', but graded without --course"),
        ("variants: true", {"lab": "second"}, "started for the lab 'first'"),
    ],
)
def test_a_forgotten_option_is_named(tmp_path, given, settings, options, words):
    set_up(tmp_path, settings, labs=("first", "second"))
    said = grade(lay_out(tmp_path, done(given / "ada", prefix="up/ada/")), **options)
    assert (words in said, "Need attention: 1." in said, "Mean" in said) == (True, True, False)


def test_work_on_the_rosters_id_in_a_folder_that_was_started_with_another(tmp_path, given):
    set_up(tmp_path, "variants: true", ROSTER)
    assert "that of the id bo" in run(
        tmp_path, "start", "first", "s", "--course=course", "--student=b@x"
    )
    record = {"up/bo/batchlab.json": (given / "by-mail/batchlab.json").read_text()}
    grade(lay_out(tmp_path, done(given / "bo", prefix="up/bo/") | record))
    assert "On the variant of bo, it scores 100" in doubts(tmp_path)["bo"]
    grade(lay_out(tmp_path, done(given / "by-mail", (1,), "up/bo/")))
    assert doubts(tmp_path) == {"bo": ""}


@pytest.mark.parametrize("lab", ["batching", "token-budget"])
def test_a_variant_without_its_record_is_known_by_its_results(tmp_path, lab):
    for id in ("ada", "bo"):
        run(set_up(tmp_path), "solve", lab, f"up/{id}", "--student=ada")
        (tmp_path / "up" / id / "batchlab.json").unlink()
    grade(tmp_path, lab=lab, course=None)
    assert "without --variants. On the variant of ada, it scores 100" in doubts(tmp_path)["ada"]
    assert ("another case" in doubts(tmp_path)["bo"]) == (lab == "token-budget")


def test_a_variant_is_not_taken_from_a_number_that_students_never_see(tmp_path):
    grade(lay_out(set_up(tmp_path), {"up/ada_101_1_lab.zip": zipped(work())}), "--variants")
    assert "Students never see that number" in doubts(tmp_path)["101"]


@pytest.mark.parametrize(
    ("names", "count", "words"),
    [
        (["anon_aB3dE_7_", "LATE_anon_12345_8_"], 2, "Canvas hides whose this is"),
        (["Default group_assignsubmission_file/"], 1, "under no group"),
        (["4100-977 - Ada - Feb 1, 2027/", "Lab_bo_attempt_2027-02-01-10/"], 2, "does not know"),
    ],
)
def test_a_download_that_names_no_student(tmp_path, names, count, words):
    files = {f"up/{name}lab.zip": zipped(work()) for name in names}
    grade(lay_out(set_up(tmp_path), files))
    assert [words in cause for cause in doubts(tmp_path).values()] == [True] * count


def test_a_groups_number_is_not_taken_for_a_participants(tmp_path):
    files = work(prefix="up/Team A_1_assignsubmission_file/")
    files |= work((3,), prefix="up/Team B_2_assignsubmission_file/")
    files |= work(prefix="up/Team C_3_assignsubmission_file/")
    grade(lay_out(set_up(tmp_path), files | {"sheet.csv": SHEET}))
    said = run(tmp_path, "export", "moodle", "marks", "--worksheet=sheet.csv", "--out=g.csv")
    assert [row["Grade"] for row in table(tmp_path / "g.csv")] == ["2.00", "10.00", "10.00"]
    assert "3 is Team C, but that number is another's" in said
    said = run(tmp_path, "gradebook", "marks", "--course=course", "--out=t.csv", expect=2)
    assert "Grade again with --worksheet" in said


def test_gradescopes_ids_and_times(tmp_path, given):
    metadata = (
        "submission_1:\n  :submitters:\n  - :name: B\n    :email: b@x\n  - :email: c@x\n"
        "  :history:\n  - :id: 4\n    :created_at: 2027-01-01 10:00:00.000000000 Z\n"
        "  :created_at: 2027-02-01 10:30:00.000000000 Z\n"
    )
    settings = "variants: true\nlabs: {first: {due: 2027-02-01 10:00Z, late: {percent_per_day: 5}}}"
    files = done(given / "cy", prefix="up/submission_1/") | {"up/submission_metadata.yml": metadata}
    grade(lay_out(set_up(tmp_path, settings, ROSTER), files))
    scores = {id: entry["score"] for id, entry in entries(tmp_path / "marks").items()}
    assert (scores, any(doubts(tmp_path).values())) == ({"bo": 95, "cy": 95}, False)


def test_overrides_outlast_a_roster_that_is_added(tmp_path):
    files = {"up/ada_101_1_lab.zip": zipped(work((1,))), "up/bo_102_2_lab.zip": zipped(work())}
    files["marks/overrides.yaml"] = "format: 1\noverrides: {101: {2: {points: 7.5, reason: Half}}}"
    grade(lay_out(set_up(tmp_path), files))
    grade(set_up(tmp_path, roster=ROSTER))
    scores = {id: entry["score"] for id, entry in entries(tmp_path / "marks").items()}
    assert json.dumps(scores) == '{"ada": 57.5, "bo": 100}'


def test_moodle_with_a_worksheet_for_a_roster_and_two_students_of_one_name(tmp_path):
    files = work(prefix="up/Bo_3_assignsubmission_file/")
    files |= work(prefix="up/Bo_9_assignsubmission_file/")
    files |= work(prefix="up/Ada_8_assignsubmission_file/")
    grade(lay_out(set_up(tmp_path, roster=SHEET.replace("Cy", "Bo")), files))
    found = doubts(tmp_path)
    assert (found.keys(), found["a@x"], found["c@x"]) == ({"9", "a@x", "c@x"}, "", "")
    assert "Bo (9) fits several students" in found["9"]


def test_a_groups_upload_to_canvas_reaches_each_member(tmp_path):
    roster = "id,canvas_id,group\nada,101,Red Team\nbo,102,Red Team\ncy,103,Red Team\n"
    files = {"up/redteam_102_5_lab.zip": zipped(work((1,)))}
    grade(lay_out(set_up(tmp_path, roster=roster), files))
    assert exported(tmp_path) == {"101": "50", "102": "50", "103": "50"}


def test_canvas_groups_with_a_number_or_graded_one_by_one(tmp_path):
    # Ada's student id is Di's number in Canvas.
    roster = "id,canvas_id,group,sis_id\nada,101,Team_103,104\nbo,102,Team_103\ncy,103\ndi,104\n"
    settings = (
        "labs: {first: {due: 2027-02-01 12:00Z, late: {percent_per_day: 10}}}\n"
        "extensions: {cy: {first: 2027-02-04 12:00Z}}"
    )
    files = dict.fromkeys(("up/cy_103_701_lab.zip", "up/di_LATE_104_701_lab.zip"), zipped(work()))
    files["up/team_103_101_700_lab.zip"] = zipped(work((1,)))
    files["t.csv"] = "id,time\ncy,2027-02-03 12:00Z"
    grade(lay_out(set_up(tmp_path, settings, roster), files), "--times=t.csv")
    assert exported(tmp_path) == {"101": "50", "102": "50", "103": "100", "104": "100"}


def test_feedback_for_canvas_is_of_the_uploads_kind(tmp_path):
    with tarfile.open(lay_out(tmp_path, work(prefix="w/")) / "w.tgz", "w:gz") as archive:
        archive.add(tmp_path / "w", "w")
    files = {"up/ada_101_1_lab.tar.gz": (tmp_path / "w.tgz").read_bytes()}
    for id, extra in (("bo_102_1", {}), ("cy_103_2", {"plot.png": ""})):
        files |= {
            f"up/{id}{n}_{name}": text for n, (name, text) in enumerate((work() | extra).items())
        }
    grade(lay_out(set_up(tmp_path), files))
    said = run(tmp_path, "export", "canvas", "marks", "--out=g.csv", "--feedback=f.zip")
    assert "Canvas would give 103 the feedback as a .png file" in said
    with zipfile.ZipFile(tmp_path / "f.zip") as pages:
        packed, text = pages.namelist()
        with tarfile.open(fileobj=pages.open(packed), mode="r:gz") as archive:
            assert archive.getnames() == ["feedback.html"]
        assert (b"Multiply by 2" in pages.read(text), b"<" in pages.read(text)) == (True, False)


def test_blind_marking_as_one_sees_it_who_may_know_the_names(tmp_path):
    sheet = SHEET.replace("1,Ada,a@x,,Team B", "1,Participant 1 (Ada),a@x,,")
    sheet = sheet.replace("2,Bo", "2,Participant 2 (Bo)")
    files = {"sheet.csv": sheet}
    for name in ("Participant_1", "Team A-Participant_2", "Participant_3"):
        files |= work(prefix=f"up/{name}_assignsubmission_file/")
    grade(
        lay_out(set_up(tmp_path, roster="id,name\nada,Ada\nbo,Bo\ncy,Cy"), files),
        "--worksheet=sheet.csv",
    )
    # The 3 may be the number of a group.
    assert {id: bool(cause) for id, cause in doubts(tmp_path).items()} == {
        "ada": False,
        "bo": False,
        "3": True,
    }


def test_two_times_for_one_student_are_refused_under_any_ids(tmp_path):
    set_up(tmp_path, roster="id,email\nada,a@x")
    times = "id,time\nada,2027-02-05 09:12Z\na@x,2027-02-01 09:00Z"
    lay_out(tmp_path, work(prefix="up/ada/") | {"t.csv": times})
    said = grade(tmp_path, "--times=t.csv", expect=2)
    assert "t.csv, line 3: ada has a time on line 2 too" in said
