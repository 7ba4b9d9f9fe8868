"""The files that a rule hands to the student."""

import base64
import re
import shlex
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest

from batchlab import kit
from batchlab.core import step_files
from batchlab.core.grading import Grading
from batchlab.labs.batching import Batching
from staged import task
from support import batchlab, contents, edit, lay_out
from terms import grade, set_up, work

FAILS = """kit.Failed(
                "This is another number, as you will see when you run `cat {files}/seen.txt`.",
                files={"run.html": b"<p>Drawn", "seen.txt": work.read(name)})"""


def judged(verdict, **changes):
    lab = Batching()
    lab.add_step(1, "One step", [kit.Rule("it holds", verdict)])
    grading = Grading(lab, replace(task(), **changes), Path("/cache"))
    return grading.step(1), grading.files


def passes(work):
    return kit.Finding(kit.Evidence.REPLAYED, "See {files}.", files={"a": seed(work)})


def fails(work):
    raise kit.Failed("See {files}.", files={"a": seed(work)})


def seed(work):
    return work.task.hidden_seed.encode()


@pytest.mark.parametrize("verdict", [passes, fails])
def test_a_student_gets_only_the_files_of_their_own_check(verdict):
    step, files = judged(verdict, hidden_seed="own")
    assert (step.message, files) == ("See /cache/step1.", {"step1/a": b"own"})
    assert judged(verdict, hidden_seed="secret", public_seed="own") == (step, files)
    step, files = judged(verdict, hidden_seed="secret", is_exam=True)
    assert ("examiner" in step.message, step.detail, files) == (True, "See (not saved).", {})


def test_a_step_that_fails_only_on_the_secret_has_no_files():
    def verdict(work):
        return (fails if seed(work) == b"secret" else passes)(work)

    step, files = judged(verdict, hidden_seed="secret", public_seed="own")
    assert (step.status, files) == ("failed", {})


def test_a_file_that_is_too_large_is_left_out_and_the_step_passes():
    given = {"a": bytes(step_files.MAX_BYTES - 1), "b": b"12", "c": b"1"}
    step, files = judged(lambda _: kit.REPLAYED._replace(files=given))
    assert (step.status, list(files)) == ("passed", ["step1/a", "step1/c"])
    assert step.message == "b was not kept, as a step's files may take 2 MB."


@pytest.mark.parametrize("given", [{"../a": b""}, {"a/b": b""}, {"a\n": b""}, {"a": "text"}])
def test_a_wrong_name_is_the_labs_error(given):
    def verdict(_):
        raise kit.Failed("No.", files=given)

    step, files = judged(verdict)
    assert (step.status, "plain file names" in step.message, files) == ("error", True, {})


@pytest.fixture
def term(tmp_path):
    edit(set_up(tmp_path) / "labs/first/__init__.py", '"This is another number."', FAILS)
    return lay_out(tmp_path, work(right=(1, 3), prefix="up/ada/"))


def check(term, *options, cache="my cäche"):
    settings = {"BATCHLAB_LABS": "labs", "XDG_CACHE_HOME": str(term / cache), "COLUMNS": "60"}
    return batchlab("check", "up/ada", "--lab=first", *options, cwd=term, **settings)


@pytest.mark.parametrize("options", [(), ("-v",)], ids=["check", "pytest"])
def test_a_check_saves_them_outside_the_submission_until_the_next(term, options):
    before, said = contents(term / "up"), check(term, *options, "--report=report.json").stdout
    page = Path(unquote(re.search(r"file://(\S+)", said)[1]))
    seen = Path(shlex.split(re.findall(r"`(cat .*)`", said)[-1])[1])
    assert (page.read_text(), seen.read_text(), contents(term / "up")) == ("<p>Drawn", "0", before)
    assert page.parents[1].stat().st_mode & 0o077 == 0
    assert "Drawn" not in (term / "report.json").read_text()
    lay_out(term, work(prefix="up/ada/"))
    assert (check(term, *options).returncode, page.exists()) == (0, False)


def test_a_cache_that_cannot_be_written_changes_no_verdict(term):
    done = check(term, cache="course/secret.txt")
    assert (done.returncode, "Score: 70/100" in done.stdout, done.stderr) == (1, True, "")
    assert ("could not be saved" in done.stdout, "file://" in done.stdout) == (True, False)


def test_the_feedback_page_holds_them_and_the_report_does_not(term):
    for _ in ("graded", "read from the journal"):
        (page := term / "marks/feedback/ada.html").unlink(missing_ok=True)
        grade(term)
        links = re.findall(r'download="(.*?)" href="data:.*?,(.*?)"', page.read_text())
        files = {name: base64.b64decode(data) for name, data in links}
        assert files == {"run.html": b"<p>Drawn", "seen.txt": b"0"}
    report = (term / "marks/report.json").read_text()
    assert ("`cat ./seen.txt`" in report, "run.html" in report) == (True, False)
