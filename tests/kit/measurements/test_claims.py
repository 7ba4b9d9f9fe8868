"""Claims are judged against the candidate's own data, once that data can be believed."""

import json
from dataclasses import replace

import pytest

from batchlab import catalog
from batchlab.core.grading import grade
from batchlab.course.self_check import Options, resolve
from batchlab.kit.measurements.probes import edited
from batchlab_reference.server.live import LiveEngine
from batchlab_reference.server.metrics import start_lines
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.settings import Settings
from field_data import REAL, needs_real_files
from interview_labs import losses, result_of, solved, without
from support import lay_out

OPEN = "not confirmed, not confirmed, not confirmed"


def result(ttft=100.0, itl=50.0, **more):
    """As vLLM's benchmark saves it."""
    figures = {"median_ttft_ms": ttft, "median_tpot_ms": 20 + ttft / 1e4, "p99_itl_ms": itl}
    totals = {"completed": 100, "duration": 100, "total_output_tokens": 10_000}
    return {**figures, **totals, "output_throughput": 100, **more}


def measured_again(rows):
    return [one | {"p25_ms": 0.999 * one["p25_ms"]} for one in rows]


def runs(large_itls=(60, 61, 62), seeds=3):
    """Only the ITL at the lowest rate may differ: 50 to 52 ms with the small budget."""
    found = []
    for rate in (1, 2, 4):
        for budget, itls in (
            (128, (50, 51, 52)),
            (1024, large_itls if rate == 1 else (51, 52, 53)),
        ):
            for seed in range(seeds):
                entry = {"seed": seed, "rate": rate, "settings": {"chunked-prefill-size": budget}}
                found.append((entry, result(100 + 10 * seed + rate + budget / 1024, itls[seed])))
    return found


def sweep(found, folder="sweep"):
    entries = [{"file": f"{n}.json", **entry} for n, (entry, _) in enumerate(found)]
    files = {f"{folder}/{n}.json": json.dumps(run).encode() for n, (_, run) in enumerate(found)}
    return files | {f"{folder}/manifest.yaml": json.dumps({"format": 1, "runs": entries}).encode()}


def budget_work(found, first, folder="sweep"):
    itl = f"{first}, not confirmed, not confirmed"
    own = solved("token-budget", ttft_verdicts=OPEN, tpot_verdicts=OPEN, itl_verdicts=itl)
    return without(own, "sweep/") | sweep(found, folder)


@pytest.mark.parametrize(
    ("itls", "passing"),
    [
        ((60, 61, 62), {"higher", "confirmed"}),
        ((40, 41, 42), {"lower", "confirmed"}),
        ((51.9, 500, 600), {"not confirmed"}),
        ((52, 61, 62), {"not confirmed"}),
        ((52.01, 61, 62), {"higher", "confirmed", "not confirmed"}),
    ],
)
def test_only_disjoint_ranges_confirm(itls, passing):
    claims = ("higher", "lower", "confirmed", "not confirmed")
    lost = {claim: losses("token-budget", budget_work(runs(itls), claim)) for claim in claims}
    assert {claim for claim in claims if not lost[claim]} == passing
    assert all(list(steps) in ([], [9]) for steps in lost.values())


def test_measured_data_is_unverified_and_says_where_it_is_from():
    steps = result_of("token-budget", budget_work(runs(), "higher", "my results")).steps
    assert [step.evidence for step in steps[7:9]] == ["unverified", "unverified"]
    assert "the data of step 8, which nothing confirms" in steps[8].message
    assert "results in vLLM's form" in steps[7].message
    steps = result_of("token-budget", solved("token-budget")).steps
    assert [step.evidence for step in steps[7:9]] == ["recomputed", "recomputed"]
    assert "Simulated, not measured" in steps[7].message


@pytest.mark.parametrize("name", ["moe-decode", "expert-streaming"])
@pytest.mark.parametrize("is_own", [True, False])
def test_our_recording_and_claims_on_it_earn_nothing_under_any_rubric(tmp_path, name, is_own):
    files = without(solved(name), catalog.load(name).files[0])
    if is_own:
        edited(measured_again)(files)
    lab, task = resolve(Options(lay_out(tmp_path, files), name))
    rubric = task.rubric._replace(award_unverified=True)
    steps = grade(lab, replace(task, rubric=rubric)).steps[8:10]
    found = {(s.status, s.evidence, bool(s.points), s.awarded, s.withheld) for s in steps}
    assert found == {("passed", "unverified", is_own, is_own, not is_own)}


def test_runs_of_the_simulated_server_are_labelled_and_do_not_mix_with_real_ones():
    served = [(entry, run | {"model_id": "batchlab-simulated"}) for entry, run in runs()]
    step = result_of("token-budget", budget_work(served, "higher")).steps[7]
    assert (step.status, step.evidence) == ("passed", "unverified")
    assert step.message.startswith("Simulated, not measured. From the simulated server")
    mixed = budget_work(runs()[:3] + served[3:], "higher")
    assert "origin (simulated or real)" in losses("token-budget", mixed)[8]


def test_the_log_of_the_simulated_server_is_labelled():
    log = "\n".join(start_lines(LiveEngine(Settings(20, kv_tokens=160_000), StepCost(1))))
    files = solved("concurrency", own_kv_tokens=160_000, own_at_once=20) | {"own.log": log}
    step = result_of("concurrency", without(files, "capacity.py")).steps[8]
    assert (step.status, "simulated, not measured" in step.message) == ("passed", True)


def test_runs_that_name_different_models_are_left_to_a_person():
    found = [(entry, run | {"model_id": f"m{n % 2}"}) for n, (entry, run) in enumerate(runs())]
    step = result_of("token-budget", budget_work(found, "higher")).steps[7]
    assert (step.evidence, "name different models" in step.message) == ("unverified", True)


@pytest.mark.parametrize(("seeds", "words"), [(1, "one seed"), (2, "2 seeds")])
def test_too_few_seeds_confirm_nothing(seeds, words):
    lost = losses("token-budget", budget_work(runs(seeds=seeds), "higher"))
    assert [words in message for message in lost.values()] == [True, True]
    assert list(losses("token-budget", budget_work(runs(seeds=seeds), "not confirmed"))) == [8]


def first(entry=None, **figures):
    (listed, run), *others = runs()
    return [(listed | (entry or {}), run | figures), *others]


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (runs()[3:], "the row for budget 128 at 1 requests/s is missing"),
        (runs()[6:], "two budgets and three rates, and this has 2 and 2"),
        (first({"seed": 1}), "same point and seed"),
        (first(**runs()[1][1]), "a duplicated run"),
        (first(**runs()[4][1]), "a duplicated run"),
        (first({"settings": {}}), "has no budget"),
        (first(p99_itl_ms=None), "has no p99 ITL"),
        (first(output_throughput=900), "one of them is impossible"),
        (first(median_itl_ms=90), "higher percentile of its ITL is below"),
        (first({"clock_mhz": 24_000}), "above the limit of any hardware"),
        (first(request_rate=8), "gives its rate as 1.0, but the file says 8"),
        (first(failed=12), "12 requests failed"),
        (first({"file": "gone.json"}), "sweep/gone.json: the file is missing"),
        (first({"run": 2}), "the file holds 1 runs"),
        (
            [
                (e | {"settings": {**e["settings"], "tp": n % 2}}, r)
                for n, (e, r) in enumerate(runs())
            ],
            "also differ in their tp",
        ),
        (
            first(ttfts=[0.5] * 100, itls=[[0.02] * 99] * 100, output_lens=[100] * 100),
            "its summary does not follow from its requests",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsound_sweep_is_named_and_blocks_its_claims(found, words):
    lost = losses("token-budget", budget_work(found, "higher"))
    assert list(lost) == [8, 9]
    assert words in lost[8]
    assert "Mend that first" in lost[9]


@pytest.mark.parametrize(("clock", "lost"), [(2350, []), (2300, [8, 9])])
def test_a_clock_that_moves_confirms_nothing(clock, lost):
    found = [(e | {"clock_mhz": 2400 if n else clock}, r) for n, (e, r) in enumerate(runs())]
    messages = losses("token-budget", budget_work(found, "higher"))
    assert [step for step, text in messages.items() if "the clock moved" in text] == lost


def test_more_tokens_than_the_clients_can_receive():
    found = [({"seed": 0, "concurrency": n}, result(100 + n)) for n in (1, 2, 4, 8)]
    found[0][1].update(median_tpot_ms=30)
    files = without(solved("concurrency"), "sweep/") | sweep(found)
    assert "above the limit of what 1 clients" in losses("concurrency", files)[11]


@needs_real_files
@pytest.mark.parametrize("verdict", ["not confirmed", "higher"])
def test_a_real_concurrency_sweep_confirms_nothing(verdict):
    paths = (REAL / "vllm_results" / "benchmaq_sweep").iterdir()
    real = [json.loads(path.read_text()) for path in paths]
    found = [({"seed": 0, "concurrency": run["max_concurrency"]}, run) for run in real]
    answers = {"cliff": "200", "plateau": "200", "throughput_verdicts": f"{verdict}, {OPEN}"}
    lost = losses("concurrency", without(solved("concurrency", **answers), "sweep/") | sweep(found))
    assert list(lost) == [11] * (verdict == "higher"), lost
    assert all("you have one seed" in text for text in lost.values())


@needs_real_files
@pytest.mark.parametrize(
    ("log", "kv_tokens", "at_once"),
    [
        ("sglang_2026-08_gb10_laguna_int4.log", 185_897, 45),
        ("vllm_0.25.1_gb10_gemma4_int4.log", 3_875_400, 32),
        ("vllm_0.25.1_gb10_laguna.log", 94_135, 22),
    ],
)
def test_real_server_logs(log, kv_tokens, at_once):
    own = {"own.log": (REAL / "logs" / log).read_bytes()}
    right = solved("concurrency", own_kv_tokens=f"{kv_tokens:,}", own_at_once=at_once)
    assert losses("concurrency", right | own) == {}
    assert list(losses("concurrency", solved("concurrency") | own)) == [9]


@pytest.mark.parametrize(
    ("log", "words"),
    [(b"hello", "not the log of"), (b"Running: 3 reqs, Waiting: 0 reqs", "size is missing")],
)
def test_a_log_that_does_not_tell(log, words):
    assert words in losses("concurrency", solved("concurrency") | {"own.log": log})[9]


def gpu_probe(section, rows):
    """A made-up probe of an RTX 3090, from each row's variant, size and milliseconds."""
    shape, unit = {"launch": ([8, 64], "tokens/s"), "transfer": ([], "GB/s")}[section]
    link = {"pcie_generation": 3, "pcie_width": 16}
    measurements = [
        {"section": section, "variant": variant, "size": size, "shape": shape, "unit": unit}
        | {"rate": size / ms * (1000 if shape else 1e-6), "error": 0, "telemetry": link}
        | {"median_ms": ms, "p25_ms": 0.95 * ms, "p75_ms": 1.05 * ms}
        | {"samples": 20, "stopped": "steady"}
        for variant, size, ms in rows
    ]
    device = {"kind": "cuda", "name": "NVIDIA GeForce RTX 3090", "backend": "torch"}
    probe = {"format": 1, "kind": "gpu-probe", "created": "today", "device": device}
    return {"probe.json": json.dumps(probe | {"measurements": measurements}).encode()}


def test_graph_against_eager_from_a_gpu():
    rows = [(way, n, n + ms) for way, ms in (("graph", 1), ("eager", 4)) for n in (1, 2, 5)]
    answers = solved("concurrency", eager_cost_smallest="2.5x", eager_cost_largest="50%")
    files = without(answers, "steps/")
    assert losses("concurrency", files | gpu_probe("launch", rows)) == {}
    assert "rows are missing" in losses("concurrency", files | gpu_probe("launch", rows[1:]))[10]
    on_a_cpu = {"probe.json": solved("moe-decode")["probe.json"]}
    assert "has no launch measurement" in losses("concurrency", files | on_a_cpu)[10]


@pytest.mark.parametrize(
    ("pinned_ms", "pageable_ms", "claim", "words"),
    [
        (100, 200, "yes", None),
        (100, 200, "no", "against their spread"),
        (100, 200, "not measured", "both kinds"),
        (100, 105, "yes", "not ahead by more than the spread"),
        (100, 105, "no", None),
        (60, 200, "yes", "above what its link, PCIe 3.0 x16, carries"),
        (100, None, "yes", "a row is missing"),
    ],
)
def test_pinned_against_pageable(pinned_ms, pageable_ms, claim, words):
    copies = (("pinned", pinned_ms), ("pageable", pageable_ms))
    probe = gpu_probe("transfer", [(way, 1_200_000_000, ms) for way, ms in copies if ms])
    # 12 GB/s over 78 x 8 experts of 12 MB, a quarter of which are copied.
    files = solved("expert-streaming", copy_rate="12", pinned_is_faster=claim, own_ceiling="6.41")
    lost = losses("expert-streaming", files | probe)
    assert words in next(iter(lost.values())) if words else not lost


def test_the_knee_is_that_of_the_candidates_own_curve():
    def flat_from_64_rows(rows):
        matmuls = [row for row in rows if row["section"] == "matmul"]
        for row in matmuls:
            row["rate"] = min(row["size"], 64) / 64
            ms = 2 * row["size"] * row["shape"][0] * row["shape"][1] / 1e9 / row["rate"]
            row.update(median_ms=ms, p25_ms=ms, p75_ms=ms)
        return matmuls

    own, copied = (
        solved("moe-decode", plateau="1", knee="64", expert_share="50%"),
        solved("moe-decode"),
    )
    assert "It is not your own" in result_of("moe-decode", copied).steps[8].message
    for files in (own, copied):
        edited(flat_from_64_rows)(files)
    assert (losses("moe-decode", own), list(losses("moe-decode", copied))) == ({}, [10])
    assert "a CPU. The figures are plausible" in result_of("moe-decode", own).steps[8].message


@pytest.mark.parametrize(("rows", "points"), [(1, 12), (32, 0), (64, 0), (2048, 0)])
def test_answers_read_from_noisy_rows_wait_for_a_person(rows, points):
    def noisy(found):
        return [
            one | {"p75_ms": 1.3 * one["p75_ms"]} if one["size"] == rows else one for one in found
        ]

    files = without(solved("moe-decode"), "admission.py")
    edited(lambda found: noisy(measured_again(found)))(files)
    step = result_of("moe-decode", files).steps[9]
    assert (step.points, step.withheld) == (points, not points)
    assert (f"above 25% at {rows:,} rows" in step.message) == (not points)


@pytest.mark.parametrize(
    ("itls", "claim", "is_explained"),
    [
        ((51, 52, 53), "higher", True),
        ((51, 52, 53), "lower", False),
        ((53, 52, 51), "higher", False),
    ],
)
def test_a_paired_reading_is_told_why_it_is_not_enough(itls, claim, is_explained):
    (message,) = losses("token-budget", budget_work(runs(itls), claim)).values()
    assert ("3 pairs agree by chance one time in 4" in message) == is_explained
