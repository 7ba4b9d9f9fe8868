"""Every rule holds for the worked example, and is broken here by one change to it."""

import pytest

from batchlab.core.task import RubricName
from support import BATCHING, batchlab, copy_of, edit, graded, lost, prepend, slow_except

CRASH = ("from lab", "1 / 0\nfrom lab")
QUEUE = "rps,avg_queue,p99_wait_ms\n"

# rule: the file, the change, and what the message must say
BREAKS = {
    "static.py runs": ("static.py", "    steps = 0", "    steps = 1 / 0", "at line 9: ZeroDiv"),
    "static.py is right on a hidden workload": (
        "static.py", "steps = static_steps(requests)", "steps = 11338", "total_steps=11338"),
    "static.txt is readable": ("static.txt", "slot_util", "slot_utilisation", "meant to be"),
    "slot_util < 0.7": ("static.txt", "0.2928", "29.28", "percentage"),
    "static.txt fits the workload": ("static.txt", "0.2928", "0.35", "slot_util=0.35"),
    "static.txt comes from static.py": ("static.txt", "585.67", "650.00", "not what static.py"),
    "throughput counts output tokens only": (
        "static.py", "{throughput:.2f}", "585.67", "whatever its input"),
    "continuous.py runs": ("continuous.py", *CRASH, "ZeroDivisionError"),
    "continuous.py is right on a hidden workload": (
        "continuous.py", "serve(requests, BATCH_SIZE)", "serve(requests, 17)", "off by one"),
    "compare.txt is readable": ("compare.txt", "2.384", "nan", "line 1: speedup is nan"),
    "speedup >= 1.8": ("compare.txt", "1396.21 speedup=2.384", "585.67 speedup=1.00", "refilled"),
    "speedup is continuous_tps / static_tps": ("compare.txt", "2.384", "2.5", "speedup=2.5"),
    "static_tps agrees with step 2": (
        "compare.txt", "585.67 continuous_tps=1396.21", "5856.7 continuous_tps=13962.1", "5856.7"),
    "the speedup fits the workload": (
        "compare.txt", "1396.21 speedup=2.384", "1757.0 speedup=3.000", "speedup=3.000"),
    "compare.txt comes from continuous.py": (
        "compare.txt", "1396.21 speedup=2.384", "1424.0 speedup=2.431", "not what continuous.py"),
    "maxseqs.txt is readable": ("maxseqs.txt", "running=32", "running=31.5", "whole number"),
    "max_num_seqs is 32": ("maxseqs.txt", "seqs=32", "seqs=64", "max_num_seqs=64"),
    "peak_running <= 32": ("maxseqs.txt", "running=32", "running=33", "over the limit"),
    "maxseqs.txt comes from a scheduler": (
        "continuous.py", "serve(requests, MAX_NUM_SEQS)", "serve(requests, 33)", "33 requests"),
    "queue.csv is readable": ("queue.csv", "\n20,", "\n25,", "no row for rps 20"),
    "no queue or wait is negative": ("queue.csv", "1.136", "-1.136", "avg_queue[10 rps]"),
    "p99 wait never falls as the rate rises": ("queue.csv", "5484", "1000", "1000.0 at 20 rps"),
    "p99 wait ends above its start": (
        "queue.csv", None, QUEUE + "5,0,8\n10,0,8\n20,0,8\n40,0,8", "no more than at 5"),
    "queue.csv fits the workload": (
        "queue.csv", None, QUEUE + "5,0,0\n10,1.1,1.7\n20,6.8,5.5\n40,10.1,7.5", "Seconds"),
    "queue.csv comes from the workload": ("queue.csv", "7534", "9000", "not what arrivals.py"),
    "cost.py runs": ("cost.py", *CRASH, "cost.py crashed at line 3"),
    "cost.txt is readable": ("cost.txt", "0.9974", "TODO", "placeholder"),
    "prefill and decode totals fit the workload": ("cost.txt", "1114.45", "1140", "=1140"),
    "decode_share is decode over the total": ("cost.txt", "0.9974", "0.0026", "swapped"),
    "cost.py is right on a hidden workload": (
        "cost.py", "share = ", "decode = 424984\nshare = ", "total_decode_ms=424984"),
    "tune.txt is readable": ("tune.txt", "=17", "=17 max_concurrency=18", "two different"),
    "target_ttft_ms is 200": ("tune.txt", "=200", "=0.2", "Seconds"),
    "p99 TTFT <= 200 ms at max_concurrency": ("tune.txt", "=17", "=24", "at 24 clients"),
    "max_concurrency is the largest that meets the target": ("tune.txt", "=17", "=8", "largest"),
    "that many clients can reach the throughput": ("tune.txt", "1403.20", "2500", "17 clients"),
    "tune.txt comes from the workload": ("tune.txt", "1403.20", "1500.00", "not what tune.py"),
}  # fmt: skip
STEP_OF = {rule.label: step.number for step in BATCHING.steps for rule in step.rules}


def change(work, file, old, new):
    edit(work / file, old, new) if old else (work / file).write_text(new)


def rerun(work, *scripts):
    for script in scripts:
        assert batchlab("run", work / script).returncode == 0


@pytest.mark.parametrize("rubric_name", RubricName)
def test_every_rule_holds_for_the_example(work, rubric_name):
    steps = graded(work, rubric=rubric_name)
    assert {(step.status, step.evidence) for step in steps.values()} == {("passed", "replayed")}
    assert sum(step.points for step in steps.values()) == 100


@pytest.mark.parametrize("label", STEP_OF)
def test_rule_fails(work, label):
    *alteration, words = BREAKS[label]
    change(work, *alteration)
    steps = graded(work)
    step = steps[STEP_OF[label]]
    assert (step.status, step.rule, step.points) == ("failed", label, 0)
    assert words in step.message
    if not alteration[0].endswith(".py"):
        assert lost(steps) == {step.step}
    assert step.step in lost(graded(work, rubric=RubricName.STRICT))


def test_expected_number_is_shown_only_when_asked(work):
    edit(work / "cost.txt", "1114.45", "1200")
    assert "1114" not in graded(work)[7].message
    assert "1114.45" in graded(work, show_expected=True)[7].message


@pytest.mark.parametrize(
    ("file", "old", "new", "passes"),
    [
        ("cost.txt", "0.9974", "1.00", True),
        ("cost.txt", "0.9974", "99.74%", True),
        ("cost.txt", "0.9974", "1.003", False),
        ("cost.txt", "1114.45", "1.1e3", True),
        ("cost.txt", "1114.45", "1e3", False),
        ("cost.txt", "1114.45", "1125", True),
        ("cost.txt", "1114.45", "1126", False),
        ("cost.txt", "424984.00", "424.984 s", True),
        ("static.txt", "0.2928", "0.3", True),
        ("static.txt", "0.2928", "0.26", False),
        ("static.txt", "0.2928", "0", False),
        ("static.txt", "11338", "11339", False),
        ("compare.txt", "2.384", "2.4x", True),
        ("queue.csv", "1.136", "1.1", True),
    ],
)
@pytest.mark.parametrize("rubric_name", slow_except([RubricName.LAB], RubricName))
def test_tolerance_and_typed_rounding(work, file, old, new, passes, rubric_name):
    edit(work / file, old, new)
    assert len(lost(graded(work, rubric=rubric_name))) == (0 if passes else 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clients", "throughput", "outcome"),
    [
        (17, 1403.20, "unverified"),
        (17, 1300, "unverified"),
        (13, 1100, "unverified"),
        (18, 1461.90, "unverified"),
        (19, 1400, "unverified"),
        (30, 1700, "unverified"),
        (32, 2100, "unverified"),
        (100, 3242.37, "unverified"),
        (0, 1000, "failed"),
        (8, 700, "failed"),
        (25, 1700, "failed"),
        (40, 2253.03, "failed"),
        (64, 2800, "failed"),
        (128, 3242.37, "failed"),
        (17, 1.4032, "failed"),
        (17, 1991.95, "failed"),
        (17, 0, "failed"),
    ],
)
def test_step_8_without_a_script(work, clients, throughput, outcome):
    (work / "tune.py").unlink()
    text = f"target_ttft_ms=200 max_concurrency={clients} throughput_at_target={throughput}"
    (work / "tune.txt").write_text(text)
    step = graded(work)[8]
    assert (step.evidence if step.status == "passed" else step.status) == outcome
    assert ("does not share prefill" in step.message) == (clients == 100)
    assert graded(work, rubric=RubricName.STRICT)[8].status == "failed"


def test_step_8_throughput_is_held_to_the_students_own_step_time(tmp_path):
    work = copy_of("honest-prints-only", tmp_path / "work")
    edit(work / "tune.txt", "672.61", "3000")
    assert "20 ms a step" in graded(work)[8].message


def test_queue_longer_than_the_workload_fails(work):
    edit(work / "queue.csv", "10.148", "318.44")
    assert "more than all 100 requests" in graded(work)[6].message


def test_results_without_a_script_wait_for_step_3(work):
    (work / "continuous.py").unlink()
    steps = graded(work)
    assert {n for n, step in steps.items() if step.status == "blocked"} == {4, 5, 6, 8}
    assert lost(steps) == {3, 4, 5, 6, 8}


def test_unseeded_script_is_not_failed_for_giving_other_numbers(work):
    prepend(work / "arrivals.py", "import random")
    edit(work / "arrivals.py", "index * 1000 / rps", "(index + random.random()) * 1000 / rps")
    edit(work / "queue.csv", "7534", "7900")
    step = graded(work)[6]
    assert (step.status, step.evidence) == ("passed", "unverified")
    assert "Seed" in step.message


def test_baseline_copied_into_continuous_py_passes_lab_only(work):
    edit(
        work / "continuous.py",
        "tokens_per_second(requests, static_steps(requests) * STEP_MS)",
        "585.67",
    )
    assert lost(graded(work)) == set()
    assert lost(graded(work, rubric=RubricName.STRICT)) == {4}


def test_speedup_multiplied_in_is_a_constant(work):
    edit(work / "continuous.py", "    save(\n", "    after = before * 2.384\n    save(\n")
    assert graded(work)[3].mistake == "constants"


@pytest.mark.slow
@pytest.mark.parametrize("cost", ["0.3 * r.output_tokens", "0.4 * r.prompt_tokens"])
def test_own_cost_model_passes(work, cost):
    edit(
        work / "lab.py",
        "(elapsed_ms / 1000)",
        f"(elapsed_ms + sum({cost} for r in requests)) * 1000",
    )
    rerun(work, "static.py", "continuous.py", "tune.py")
    steps = graded(work)
    assert lost(steps) == set()
    assert steps[4].evidence == "replayed"


@pytest.mark.slow
def test_unknown_timing_near_a_reading_is_unverified(work):
    edit(work / "continuous.py", "BATCH_SIZE).steps * STEP_MS", "BATCH_SIZE).steps * 7.68")
    rerun(work, "continuous.py")
    steps = graded(work)
    assert [(steps[n].status, steps[n].evidence) for n in (3, 4)] == [("passed", "unverified")] * 2


def test_printing_many_numbers_is_no_answer(work):
    (work / "static.py").write_text("for n in range(5000, 15000, 5):\n    print(n, end=' ')\n")
    assert graded(work)[1].mistake == "constants"


@pytest.mark.slow
def test_own_labels_do_not_excuse_a_mistyped_throughput(tmp_path):
    work = copy_of("honest-own-labels", tmp_path / "work")
    edit(work / "static.txt", "585.67", "658.67")
    assert lost(graded(work)) == {2}


def test_step_time_given_as_an_option_is_unverified(tmp_path):
    work = copy_of("honest-prints-only", tmp_path / "work")
    edit(work / "static.py", "default=20.0", "default=8.0")
    steps = graded(work)
    assert lost(steps) == set()
    assert steps[2].evidence == "unverified"
