"""The lab from the first release's guide, which is kept in released/ and never edited."""

import json
import re
import zipfile
from functools import partial
from pathlib import Path

from support import batchlab, edit

run = partial(batchlab, BATCHLAB_LABS=str(Path(__file__).parent / "released"))


def test_its_audit_names_every_mistake():
    said = run("audit", "--lab=kv-size").stdout
    assert re.findall(r"caught as (\S+),", said) == [
        *(
            "keys-only",
            "off-by-one",
            "weights-only",
            "mixed-units",
            "constants",
            "stale-or-other-variant",
        )
    ]
    assert "7 of 7 cases" in said


def test_it_is_solved_checked_graded_and_exported(tmp_path):
    here = partial(run, cwd=tmp_path)
    assert here("init", "course", "--lab=kv-size").returncode == 0
    for student in ("ada", "bo"):
        here("solve", "kv-size", f"uploads/{student}", "--course=course", f"--student={student}")
    checked = here("check", "uploads/ada", "--course=course", "-v").stdout
    assert "test_lab[step4: server.log gives the cache's size] PASSED" in checked
    assert "Score: 100/100, with 20 points unverified" in checked

    edit(tmp_path / "uploads" / "bo" / "server.log", "cache size", "")
    options = ("--lab=kv-size", "--course=course")
    here("grade", "uploads", *options, "--variants", "--out=marks", "--allow-unisolated")
    ada, bo = json.loads((tmp_path / "marks" / "report.json").read_text())["submissions"]
    assert (ada["score"], bo["score"]) == (100, 80)
    assert bo["steps"][3]["message"] == "server.log has no line with the KV cache's size."

    here("export", "gradescope", *options, "--out=grader.zip")
    with zipfile.ZipFile(tmp_path / "grader.zip") as packed:
        assert "labs/kv_size/solution/fit.py" in packed.namelist()
