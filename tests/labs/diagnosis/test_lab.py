"""The lab `diagnosis`: its draws, its answers, and its script."""

import asyncio
import hashlib
import json
import re
from collections import Counter
from itertools import pairwise

import pytest

from batchlab import catalog
from batchlab.authoring import materials
from batchlab.authoring.audit import audit
from batchlab.cli.serve import LatenessLogs
from batchlab.core.grading import grade
from batchlab.core.task import Sandbox
from batchlab.course.self_check import Options, resolve
from batchlab.kit.interview_lab import set_answer
from batchlab.labs.diagnosis.variants import tightest_limit
from batchlab_reference.errors import InputError
from batchlab_reference.server.app import hidden_servers
from batchlab_reference.solutions.diagnosis import model
from batchlab_reference.solutions.diagnosis.rehearsal import engine_of, rehearse
from batchlab_reference.solutions.diagnosis.scripts.diagnose import diagnose
from exams import exam_in, sealed
from interview_labs import COURSE, result_of, solved, variant_for, without, workload_of
from support import ALL_VARIANTS, conforms, lay_out
from virtual_server import client_of, in_virtual_time

NAME = "diagnosis"
LAB = catalog.load(NAME)
STUDENTS = [f"s{n}" for n in range(50 if ALL_VARIANTS else 3)]


def sheet(student, answers):
    files = materials.starter(LAB, workload_of(NAME, student).data)
    for name, typed in answers.items():
        set_answer(name, typed, files)
    return files


def lost(files, student=None):
    return {s.step: s for s in result_of(NAME, files, student).steps if s.status != "passed"}


@in_virtual_time
async def test_the_script_earns_full_marks_over_http(tmp_path):
    lay_out(tmp_path, sheet("ada", {}))
    engines = {"key": engine_of(variant_for(NAME, "ada").case.server)}
    async with client_of(hidden_servers(engines), "key") as client:
        await diagnose(client, tmp_path)
    paths = ("answers.yaml", "results/measurements.csv")
    result = result_of(NAME, {path: (tmp_path / path).read_bytes() for path in paths}, "ada")
    assert (result.score, result.unverified_points, result.notes) == (100, 0, ())


def test_measured_answers_earn_all_and_a_neighbours_little():
    answers = {student: rehearse(variant_for(NAME, student).case)[0] for student in STUDENTS}
    for student, own in answers.items():
        assert lost(sheet(student, own), student) == {}, student
    copies = [result_of(NAME, sheet(a, answers[b]), a).score for a, b in pairwise(STUDENTS)]
    assert sum(copies) / len(copies) < 25


def test_the_starter_earns_nothing_and_its_missing_results_are_noted():
    result = result_of(NAME, sheet(None, {}))
    assert (result.score, result.notes[0][:36]) == (0, "There are no raw results in results/")


def test_what_is_handed_out_does_not_depend_on_the_server():
    own, other = (json.loads(workload_of(NAME, student).data) for student in ("ada", "bo"))
    handed = [
        materials.starter(LAB, json.dumps(own | {"server": case["server"]}).encode())
        for case in (own, other)
    ]
    for files in handed:
        set_answer("case", "", files)
    assert handed[0] == handed[1]
    assert conforms(json.loads(handed[0]["workloads.json"]), "diagnosis_workloads")


def test_audit_is_sound_and_fails_every_step():
    outcomes = list(audit(LAB, COURSE, workload_of(NAME), Sandbox.REDIRECT, None))
    assert [(one.case.title, one.detail) for one in outcomes if not one.sound] == []
    assert {step for one in outcomes for step in one.case.loses or ()} == set(range(1, 9))
    assert {"mean-for-p99", "repeated-prompt", "ttft-for-prefill", "client-pool"} <= {
        one.case.mistake for one in outcomes
    }


@pytest.mark.parametrize("student", STUDENTS)
def test_the_limit_that_binds_is_the_only_one_worth_raising(student):
    server, chat, _ = case = variant_for(NAME, student).case

    def clients(**change):
        ttfts = model.burst(server._replace(**change), chat, chat.system_tokens)
        return model.most_clients(ttfts, chat.p99_ttft_ms)

    raised = {
        "slots": clients(max_num_seqs=2 * server.max_num_seqs),
        "kv": clients(kv_tokens=2 * server.kv_tokens),
        "prefill": clients(step_ms=server.step_ms / 1.5, token_ms=server.token_ms / 1.5),
    }
    enough = 1.1 * clients()
    assert [limit for limit, count in raised.items() if count > enough] == [tightest_limit(case)]


@pytest.mark.parametrize("student", STUDENTS[:20] if ALL_VARIANTS else STUDENTS[:1])
def test_a_wider_search_finds_little_more_throughput(student):
    case = variant_for(NAME, student).case
    slots, budget = model.job_limits(case.server, case.job)
    grid = [(int(a * slots), int(b * budget)) for a in (1, 1.06, 9) for b in (0.3, 0.6, 0.9, 2)]
    runs = [run for pair in grid if (run := model.run_job(case, *pair)).meets(case.job)]
    assert (best := model.best_run(case)).meets(case.job)
    assert max(run.output_tps for run in runs) < 1.04 * best.output_tps


# The bundled server: steps of 22 ms, 0.045 ms a token, 112 slots, a budget of 1,280, and a pool of
# 38,400. Its chat takes 50.8 ms when the system prompt is cached.
@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("decode_step_ms", ["21", "23.1 ms", "0.022 s", "22 ms/step"], ["20.9", "23.2", "22 s"]),
        ("prompt_token_ms", ["0.041", "45 us/token", "45 µs per token"], ["0.04", "0.05", "45"]),
        ("running_limit", ["112", "112 requests"], ["111", "110", "112 or 113"]),
        ("budget_tokens", ["1,280", "1.2k", "about 1400 tokens"], ["1024", "1410"]),
        ("kv_tokens", ["35000", "42k"], ["34000", "43,000", "2400 blocks"]),
        ("warm_ttft_ms", ["46", "61"], ["45", "62"]),
        ("binds", ["KV", "the KV pool", "memory"], ["slots", "the token budget"]),
        (
            "deploy",
            [
                "--max-num-seqs 35 --max-num-batched-tokens 800",
                "{max_num_batched_tokens: 800, max_num_seqs: 35}",
                "slots=35,budget=800.",
            ],
            [
                "35, 800",
                "max_num_seqs=35",
                "max_num_seqs=35 or 70, max_num_batched_tokens=800",
                "max_num_seqs=35, max_num_batched_tokens=800, max_num_seqs=70",
                "max_num_seqs=35, max_num_batched_tokens=800-2000",
                "max_num_seqs=35, max_num_batched_tokens=1,800",
                "max_num_seqs=0, max_num_batched_tokens=800",
                "max_num_seqs=1, max_num_batched_tokens=1",
            ],
        ),
    ],
)
def test_answers_as_people_type_them(name, right, wrong):
    (step,) = (step.number for step in LAB.steps if name in step.subjects(str))
    for typed in (*right, *wrong):
        files = without(solved(NAME, **{name: typed}), "results")
        assert list(lost(files)) == [step] * (typed in wrong), typed


DEPLOY = "max_num_seqs={}, max_num_batched_tokens={}".format


@pytest.mark.parametrize(
    ("name", "late_ms", "explained", "plainly_wrong"),
    [
        ("decode_step_ms", 8, ["10", "30"], ["45", "2"]),
        ("prompt_token_ms", 8, ["0.055"], ["0.07"]),
        ("budget_tokens", 8, ["1000"], ["512"]),
        ("running_limit", 50, [], ["111"]),
        ("running_limit", 250, ["90"], ["113"]),
        ("kv_tokens", 250, ["20000"], ["60000"]),
        ("prefix_caching", 8, [], ["no"]),
        ("prefix_caching", 250, ["no"], []),
        ("warm_ttft_ms", 5, [], ["62"]),
        ("warm_ttft_ms", 250, ["62", "0.4 s"], ["23", "900", "", "50 or 400"]),
        ("binds", 250, [], ["slots"]),
        ("binds", 2000, ["slots"], []),
        ("most_clients", 2000, ["30"], ["290"]),
        ("deploy", 8, [DEPLOY(35, 1000)], [DEPLOY(35, 4000), DEPLOY(90, 800)]),
    ],
)
def test_a_miss_that_lateness_could_explain_waits(name, late_ms, explained, plainly_wrong):
    (number,) = (step.number for step in LAB.steps if name in step.subjects(str))
    for typed in (*explained, *plainly_wrong):
        files = solved(NAME, **{name: typed})
        assert list(lost(files)) == [number], typed
        files["results/raw.json"] = json.dumps([{"late_ms": 0.1}, {"late_ms": late_ms}]).encode()
        step = result_of(NAME, files).steps[number - 1]
        waits = typed in explained
        assert (step.points, step.withheld, step.status == "failed") == (0, waits, not waits), typed


@pytest.mark.parametrize(
    "raw",
    [b": late_ms 250.0\n", b"ttft;late_ms\n9;1\n300;250,1\n", "late_ms=250".encode("utf-16")],
)
def test_lateness_is_read_from_logs_and_tables(raw):
    step = result_of(NAME, solved(NAME, warm_ttft_ms="300") | {"raw.txt": raw}).steps[5]
    assert step.withheld
    assert "raw.txt shows the server up to 250 ms late" in step.message


@in_virtual_time
async def test_the_server_logs_whom_it_kept_waiting_even_before_a_step_began(tmp_path):
    logs = LatenessLogs()
    engines = {key: engine_of(variant_for(NAME).case.server) for key in ("ada", "bo")}
    logs.paths = {engine: tmp_path / key for key, engine in engines.items()}
    async with client_of(hidden_servers(engines, logs.note)) as client:
        for key, held_up in (("ada", 0.25), ("bo", 0)):
            await asyncio.sleep(1)
            asyncio.get_running_loop().hold_up(held_up)
            headers = {"Authorization": f"Bearer {key}"}
            reply = await client.post("/v1/completions", json={"prompt": "a"}, headers=headers)
            assert (await reply.json())["late_ms"] == pytest.approx(1000 * held_up, abs=11)
    (log,) = tmp_path.iterdir()
    files = solved(NAME, warm_ttft_ms="300") | {"lateness/a.log": log.read_bytes()}
    assert (log.name, result_of(NAME, files).steps[5].withheld) == ("ada", True)


def test_draws_are_even_valid_and_never_change(tmp_path):
    drawn = [workload_of(NAME, f"g{n}").data for n in range(300)]
    cases = list(map(LAB.parse, drawn))
    assert max(Counter(map(tightest_limit, cases)).values()) < 125
    assert 125 < sum(case.server.prefix_caching for case in cases) < 175
    for data in (workload_of(NAME).data, *drawn[:20]):
        (tmp_path / "case.yaml").write_bytes(data)
        assert json.loads(LAB.read_workload(tmp_path / "case.yaml")) == json.loads(data)
        assert not LAB.workload_warnings(data)
    assert hashlib.sha256(b"".join(drawn)).hexdigest()[:16] == "bdeb24a8e0fb154c"


def test_an_instructors_case_is_refused_or_warned_of(tmp_path):
    text, path = (LAB.folder / "case.yaml").read_text(), tmp_path / "case.yaml"
    path.write_text(text.replace("max_num_seqs: 112", "max_num_seqs: 60"))
    assert re.match("One limit should bind", *LAB.workload_warnings(LAB.read_workload(path)))
    path.write_text(text.replace("p99_itl_ms: 60", "p99_itl_ms: 20"))
    with pytest.raises(InputError, match="p99_itl_ms leaves no room"):
        LAB.read_workload(path)


def test_a_sealed_folder_says_whether_an_answer_can_be_read_and_no_more(tmp_path):
    lab, course = exam_in(tmp_path / "exam", NAME)
    files = sealed(lab, course) | {"answers.yaml": solved(NAME)["answers.yaml"]}

    def not_ready():
        options = Options(lay_out(tmp_path / "work", files), sandbox="redirect")
        return [step.step for step in grade(*resolve(options)).steps if step.status != "passed"]

    assert not_ready() == []
    set_answer("deploy", "35, 800", files)
    set_answer("kv_tokens", "plenty", files)
    assert not_ready() == [5, 8]
