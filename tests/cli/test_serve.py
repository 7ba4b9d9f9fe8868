"""`batchlab serve` as a process. Nothing here depends on how long anything takes."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
import requests

from batchlab import catalog
from batchlab.cli.serve import LatenessLogs, _lab_engines
from batchlab.course.candidates import api_key, read_roster
from batchlab.course.settings import Course
from batchlab_reference.errors import InputError
from interview_labs import solved
from support import batchlab, lay_out


@contextmanager
def serve(*options):
    """Gives its URL, and a list of what it prints, which is complete once it has stopped."""
    command = [sys.executable, "-P", "-m", "batchlab", "serve", "--port=0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            said = []
            for line in server.stdout:
                said.append(line)
                if url := re.search(r"http://127\.0\.0\.1:\d+", line):
                    break
            yield url[0], said
        finally:
            server.terminate()
        said += server.stdout
    assert server.returncode == 0


def test_the_probe_runs_against_it_and_inspect_calls_both_files_simulated(tmp_path):
    lay_out(tmp_path, {"fast.yaml": "format: 1\nstep_ms: 1\n"})
    with serve("--profile", tmp_path / "fast.yaml", "--kv-tokens=4096") as (url, said):
        options = ("--model=batchlab-simulated", "--seeds=1", "--requests=3", "--out=.")
        assert batchlab("probe", "serving", "--url", url, *options, cwd=tmp_path).returncode == 0
    (result,) = tmp_path.glob("*.json")
    assert json.loads(result.read_text())["completed"] == 3
    lay_out(tmp_path, {"own.log": "".join(said)})
    for path in (result, tmp_path / "own.log"):
        assert "were simulated, not measured" in " ".join(batchlab("inspect", path).stdout.split())


def test_a_roster_gets_keys_and_no_setting_is_shown(tmp_path):
    files = {"course.yaml": "format: 1\nname: c\n", "secret.txt": "s", "ids.txt": "ada\nbo\n"}
    with serve("--course", lay_out(tmp_path, files), "--roster", tmp_path / "ids.txt") as (
        url,
        said,
    ):
        keys = dict(re.findall(r"Key for (\w+): (\S+)", "".join(said)))
        statuses = [
            requests.get(f"{url}/v1/models", headers={"Authorization": f"Bearer {key}"}).status_code
            for key in (keys["ada"], keys["bo"], "sk-other")
        ]
    assert (statuses, len(said)) == ([200, 200, 401], 3)


def test_a_key_follows_from_the_secret_and_the_student(tmp_path):
    def key(secret, student):
        return api_key(Course(tmp_path, "c", secret), catalog.load("diagnosis"), student)

    assert key("s", "ada") == key("s", " Ada")
    assert len({key("s", "ada"), key("s", "bo"), key("t", "ada"), key("s", None)}) == 4


@pytest.mark.parametrize(
    "data",
    [
        b"ada\n\nbo b\nada",
        b"ID\r\nada\r\nbo b\r\n",
        b'\xef\xbb\xbfname,id\n"L, Ada", ada\nBo,bo b\n,\n',
        b"Student,ID,SIS User ID,SIS Login ID,Section\nA,1,,ada,\nB,2,,bo b,\n",
        b"name;id\nL, Ada;ada\nBo;bo b\n",
        "id\tname\nada\tAda\nbo b\tBo\n".encode("utf-16"),
    ],
)
def test_rosters(tmp_path, data):
    assert read_roster(lay_out(tmp_path, {"r": data}) / "r") == ["ada", "bo b"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("id\n", "no student under"),
        ("name,age\nAda,36\n", "no column is headed id"),
        ("name,id\nAda,ada\nBo\n", "line 3: Bo has no id"),
        ("a\n" * 2001, "from 1 to 2,000"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_rosters(tmp_path, data, words):
    with pytest.raises(InputError, match=words):
        read_roster(lay_out(tmp_path, {"r": data}) / "r")


def test_wrong_calls():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, words in (
            ([f"--port={taken.getsockname()[1]}"], "cannot listen here"),
            (["--kv-tokens=3"], "at least one block"),
            (["--student=ada", "--max-num-seqs=3"], "the lab sets its own engine"),
        ):
            run = batchlab("serve", *options)
            assert (run.returncode, words in run.stderr) == (2, True), run.stderr


def test_grade_goes_by_the_servers_own_log(tmp_path):
    folder = lay_out(tmp_path / "c", {"course.yaml": "format: 1\nname: c\n", "secret.txt": "s"})
    lay_out(tmp_path / "up" / "ada", solved("diagnosis", warm_ttft_ms="300"))

    def step_6():
        options = ("--lab=diagnosis", "--course=c", "--out=m", "--jobs=1", "--allow-unisolated")
        batchlab("grade", "up", *options, cwd=tmp_path)
        return json.loads((tmp_path / "m/report.json").read_text())["submissions"][0]["steps"][5]

    assert step_6()["status"] == "failed"
    (engine,) = _lab_engines(folder, [None], logs := LatenessLogs())[0].values()
    logs.note(engine, 250)
    assert "the server's own log shows the server up to 250 ms late" in step_6()["message"]
