"""What goes to students, and to GitHub, holds the course's terms and nothing private."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile

import pytest
import yaml

from batchlab import catalog
from batchlab.authoring.handouts import with_tolerances
from batchlab.course.settings import load_course
from support import batchlab, contents, lay_out
from terms import done, entries, grade, run, set_up

SETTINGS = """variants: true
timezone: Europe/Berlin
labs: {first: {due: 2027-02-01 12:00, late: {percent_per_day: 10}}}
extensions: {bertram@x: {first: 2027-04-03 12:00}}
"""
ROSTER = "id,name,email\nada,Ada,ada@x\n../Bo,Bertram,bertram@x\n"
OWN = {
    "course/first/rubric.yaml": "format: 1\nlab: first\npoints: {3: 2.5}\n"
    "tolerances: {relative: 0.02}",
    "course/first/workload.json": "7",
    "course/first/expected.json": "the answers",
    "course/instructions.md": "Ask in the forum.",
}
PRIVATE = re.compile(rb"the secret\Z|key for the lab first|the answers\Z|[Bb]ertram|2027-04-03")


@pytest.fixture
def folder(tmp_path):
    return lay_out(set_up(tmp_path, SETTINGS, ROSTER), OWN)


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_handout(folder):
    run(folder, "handout", "first", "--course=course", "--out=out", "--zip")
    ada = unzipped((folder / "out/ada.zip").read_bytes())
    text = ada["first/handout.md"].decode()
    for words in ("Due 2027-02-01 12:00 CET", "costs 10%", "the forum", "within 2%.", "82.5"):
        assert words in text
    assert not [name for name, data in ada.items() if PRIVATE.search(data)]
    (bo,) = (folder / "out").glob("Bo~*.zip")
    assert b"Due 2027-04-03 12:00 CEST" in unzipped(bo.read_bytes())["first/handout.md"]

    mine = lay_out(folder / "home", ada) / "first"
    lay_out(mine, done(mine))
    assert "Score: 82.5/82.5" in run(folder, "check", mine, f"--course={mine}/.course")

    before = contents(lay_out(folder, {"course/instructions.md": "Other words."}) / "out")
    said = run(folder, "handout", "first", "--course=course", "--out=out", "--zip", expect=2)
    assert ("--force" in said, contents(folder / "out")) == (True, before)


def test_a_check_uses_the_handouts_course_and_grade_does_not(folder):
    run(folder, "handout", "first", "--course=course", "--out=up")
    mine, labs = folder / "up/ada", str(folder / "labs")
    lay_out(mine, done(mine))
    said = batchlab("check", cwd=mine, BATCHLAB_LABS=labs).stdout
    assert ("Score: 82.5/82.5" in said, "the course Serving, from .course" in said) == (True, True)

    forged = {"first/rubric.yaml": "format: 1\nlab: first\npoints: {1: 900}", "secret.txt": "x"}
    forged["course.yaml"] = "format: 1\nname: Serving\nexam: true"
    lay_out(mine / ".course", forged)
    assert "Score: 950/950" in run(folder, "check", mine, "--sandbox=redirect", "-k=step")
    assert "82.5/82.5" in run(folder, "check", mine, "--course=course", "--allow-unisolated")
    named = {"BATCHLAB_LABS": labs, "BATCHLAB_COURSE": str(folder / "course")}
    assert "82.5/82.5" in batchlab("check", mine, "--allow-unisolated", **named).stdout
    grade(folder)
    assert entries(folder / "marks")["ada"]["max_score"] == 82.5

    (mine / ".course/first/rubric.yaml").unlink()
    (mine / ".course/first/rubric.yaml").symlink_to(folder / "course/secret.txt")
    assert "holds no links" in run(folder, "check", mine, expect=2)


def test_an_exams_handouts_are_sealed(tmp_path):
    batchlab("init", tmp_path, "--exam", "--lab=token-budget")
    lay_out(tmp_path, {"roster.csv": ROSTER})
    batchlab("handout", "token-budget", f"--course={tmp_path}", f"--out={tmp_path}/out")
    names = {path.name for path in (tmp_path / "out/ada").rglob("*")}
    assert names & {"sealed.json", ".course", "secret.txt"} == {"sealed.json"}
    said = batchlab("export", "github", "--lab=token-budget", "--course=.", "--out=g", cwd=tmp_path)
    assert (said.returncode, "is public" in said.stderr) == (2, True)


@pytest.mark.parametrize("name", catalog.bundled())
def test_our_handouts_state_our_tolerances(name):
    lab = catalog.load(name)
    text, rubric = (lab.folder / "handout.md").read_text(), load_course().rubric(lab)
    assert with_tolerances(text, rubric) == re.sub(r"(?<=%)<!--[\w/]+-->", "", text)


def test_graders_carry_no_roster_and_no_extension(folder):
    run(folder, "export", "gradescope", "--lab=first", "--course=course", "--out=g.zip")
    files = unzipped((folder / "g.zip").read_bytes())
    assert [name for name, data in files.items() if PRIVATE.search(data)] == ["course/secret.txt"]


def test_feedback_on_github(folder):
    run(
        folder,
        "export",
        "github",
        "--lab=first",
        "--course=course",
        "--out=gh",
        "--publish-solution",
    )
    bundle = folder / "gh/classroom50/autograders/first"
    files = unzipped((bundle / "grader.zip").read_bytes())
    assert not [name for name in files if "secret.txt" in name or PRIVATE.search(files[name])]

    clone = folder / "gh/template"
    run(folder, "start", "first", clone, "--course=course", "--student=ada")
    lay_out(clone, done(clone, (1, 3)))
    workflow = yaml.safe_load((clone / ".github/workflows/batchlab-first.yml").read_text())
    last_step = workflow["jobs"]["feedback"]["steps"][-1]["run"].replace("python", sys.executable)
    given = {"BATCHLAB_PYTHON": sys.executable, "GITHUB_STEP_SUMMARY": str(folder / "summary")}
    subprocess.run(last_step, shell=True, cwd=clone, env=os.environ | given, check=True)
    summary = (folder / "summary").read_text()
    assert ("52.5 of 82.5 points" in summary, "This is another number." in summary) == (True, True)

    names = ("CLASSROOM", "ASSIGNMENT", "SUBMISSION_TAG", "COMMIT_URL", "RELEASE_URL")
    given |= {name: name.lower() for name in names}
    command = [sys.executable, bundle / "autograder.py"]
    subprocess.run(command, cwd=clone, env=os.environ | given, check=True)
    result = json.loads((clone / "result.json").read_text())
    assert [repr(test["score"]) for test in result["tests"]] == ["50", "0", "2"]
    assert (result["schema"], result["score"]) == ("classroom50/result/v1", 52)


def test_the_handouts_and_their_list_are_private(tmp_path):
    run(set_up(tmp_path, roster="id\nada"), "handout", "first", "--course=course", "--out=h")
    modes = [(tmp_path / name).stat().st_mode & 0o077 for name in ("h", "h/students.csv")]
    assert modes == [0, 0]
