import csv
import json
import math
import random

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from batchlab.cli._app import build
from batchlab.cli._engine import DEFAULT_PROFILE, read_profile
from batchlab.cli.calibrate import is_unedited
from batchlab_reference.errors import InputError
from batchlab_reference.formats.recognition import read_any
from batchlab_reference.formats.results import differences
from batchlab_reference.simulator.arrivals import poisson
from batchlab_reference.simulator.calibration import fit
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.requests import Prefixes, Request
from batchlab_reference.simulator.settings import Settings
from field_data import INVENTED, REAL, needs_real_files
from support import WORKLOAD, conforms, python


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    result = CliRunner().invoke(
        build(arguments[0]), list(map(str, arguments)), catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


def column(name, path="out.csv"):
    with open(path) as file:
        return [float(row[name] or "nan") for row in csv.DictReader(file)]


def largest_error(printed):
    return float(printed.split("Largest error: ")[1].split("%")[0])


def fifteen(arrival, first, last, tokens):
    latencies = (first - arrival, (last - first) / (tokens - 1), last - arrival)
    return np.array([[one.mean(), *np.percentile(one, [50, 90, 95, 99])] for one in latencies])


def test_rows_keep_the_inputs_order(tmp_path):
    (tmp_path / "t.csv").write_text("prompt_tokens,output_tokens,arrival_ms\n30,2,900\n10,3,0\n")
    (tmp_path / "p.yaml").write_text("format: 1\nstep_ms: 10\nprefill_ms_per_token: 0.5\n")
    printed = run("simulate", "t.csv", "--profile=p.yaml", "--out=out.csv", "--slo-ttft-ms=15")
    assert (tmp_path / "out.csv").read_text().split() == [
        "arrival_ms,prompt_tokens,output_tokens,ttft_ms,e2e_ms",
        "900.000,30,2,25.000,35.000",
        "0.000,10,3,15.000,35.000",
    ]
    assert "Goodput, requests/s 1.07" in " ".join(printed.split())


@pytest.mark.parametrize(
    ("options", "times"),
    [
        ([], [0, 500, 2750]),
        (["--arrivals=at-once"], [0, 0, 0]),
        (["--arrivals=even", "--rate=4"], [0, 250, 500]),
        (["--rate=4", "--seed=3"], poisson(3, 4, 3)),
    ],
)
def test_arrival_options(options, times):
    run("simulate", INVENTED / "azure.csv", "--out=out.csv", *options)
    assert column("arrival_ms") == pytest.approx(times, abs=1e-3)


def test_a_closed_loop_sends_when_the_last_request_ends():
    run("simulate", INVENTED / "azure.csv", "--out=out.csv", "--clients=1")
    assert column("arrival_ms")[1:] == pytest.approx(np.cumsum(column("e2e_ms"))[:2], abs=0.01)


def test_a_larger_budget_costs_itl_and_a_smaller_graph_costs_tpot(tmp_path):
    def saved(*options):
        run("simulate", "w.json", "--rate=3", "--out=out.csv", "--result=r.json", *options)
        return read_any(tmp_path / "r.json").runs[0].saved

    (tmp_path / "w.json").write_text(json.dumps([Request(4000, 60)._asdict()] * 40))
    usual = saved()
    assert saved("--max-num-batched-tokens=16384").itl_ms.p99 > 1.5 * usual.itl_ms.p99
    assert saved("--graph-max-tokens=0").tpot_ms.mean > usual.tpot_ms.mean + 4


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (256, 2048, 64, 512)),
        ("--defaults-for=H100", (1024, 8192, 64, 512)),
        ("--max-num-seqs=256 --defaults-for=b200", (256, 16384, 64, 8192)),
        ("--max-num-seqs=32 --defaults-for=h100", (32, 8192, 64, 64)),
        ("--max-num-seqs=3", (3, 2048, 64, 4)),
        ("--max-num-seqs=30", (30, 2048, 64, 56)),
        ("--max-num-seqs=140", (140, 2048, 64, 272)),
        ("--max-num-seqs=32 --graph-max-tokens=99 --block-size=16", (32, 2048, 16, 99)),
        ("--max-num-batched-tokens=64", (64, 64, 64, 512)),
        ("--max-num-batched-tokens=30 --max-num-seqs=30", (30, 30, 64, 60)),
    ],
)
def test_what_is_not_given_is_vllms_and_is_printed(tmp_path, options, expected):
    printed = run("simulate", INVENTED / "azure.csv", "--result=r.json", *options.split())
    used = json.loads((tmp_path / "r.json").read_text())["batchlab"]["settings"]
    names = ("max_num_seqs", "max_num_batched_tokens", "block_size", "graph_max_tokens")
    assert tuple(map(used.get, names)) == expected
    assert all(f"--{name.replace('_', '-')} {used[name]}" in printed for name in names)


def test_the_printed_settings_repeat_the_run_and_no_file_is_needed(tmp_path):
    options = ["--defaults-for=h100", "--static", "--no-prefix-caching", "--kv-tokens=9000"]
    printed = run("simulate", WORKLOAD, *options)
    again = printed.split("Settings: ")[1].splitlines()[0].split()
    assert run("simulate", WORKLOAD, *again) == printed
    assert not list(tmp_path.iterdir())


def test_the_result_is_read_back_and_refusals_are_failures(tmp_path):
    options = ["--rate=20", "--kv-tokens=6000", "--max-queue=9", "--seed=5"]
    run("simulate", WORKLOAD, "--out=out.csv", "--result=r.json", *options)
    (found,) = read_any(tmp_path / "r.json").runs
    assert found.failed == sum(map(math.isnan, column("ttft_ms"))) > 0
    assert not list(differences(found.saved, found.recomputed))
    assert "simulated, not measured" in found.warnings[0]
    result = json.loads((tmp_path / "r.json").read_text())
    assert conforms(result, "simulation")
    assert (result["batchlab"]["seed"], result["batchlab"]["settings"]["kv_tokens"]) == (5, 6000)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("p.png", b"\x89PNG"),
        ("p.svg", b"<?xml"),
        ("p.html", b"<!doctype"),
        ("p.json", b'{"otherData'),
    ],
)
def test_a_second_run_replaces_its_own_files_with_the_same_bytes(tmp_path, name, start):
    def files():
        run("simulate", WORKLOAD, "--rate=9", "--out=out.csv", "--result=r.json", "--plot", name)
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert files() == files()
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(("requests", "output"), [(1001, 1), (1, 50_001)])
def test_a_run_too_long_for_the_page_writes_nothing(tmp_path, requests, output):
    (tmp_path / "w.csv").write_text("input_toks,output_toks\n" + f"1,{output}\n" * requests)
    with pytest.raises(InputError, match=r"1,000 requests and 50,000 steps.*ending in \.json"):
        run("simulate", "w.csv", "--out=out.csv", "--plot=run.html")
    assert [path.name for path in tmp_path.iterdir()] == ["w.csv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out=mine.png"], "mine.png: this would overwrite"),
        (["--plot=mine.png"], "mine.png: this would overwrite"),
        (["--result=mine.png"], "mine.png: this would overwrite"),
        (["--result=out.csv"], "named twice"),
        (["--profile=mine.png", "--out=mine.png", "--force"], "named twice"),
        (["--plot=p.gif"], ".png or .svg or .html or .json"),
        (["--result=r.json", "--plot=r.json"], "named twice"),
        (["--kv-tokens=64"], "requests.json: request 1 can never fit"),
        (["--max-num-batched-tokens=64", "--max-num-seqs=256"], "vLLM refuses to start"),
        (["--max-num-seqs=2049"], "2,049 slots and a budget of 2,048"),
        (["--arrivals=trace"], "no arrival times"),
        (["--arrivals=even"], "--rate: even arrivals need it"),
        (["--rate=3", "--clients=2"], "--rate: closed arrivals do not take it"),
    ],
)
def test_wrong_calls_write_nothing(tmp_path, options, message):
    (tmp_path / "mine.png").write_text("my work")
    with pytest.raises(InputError, match=message):
        run("simulate", WORKLOAD, "--out=out.csv", *options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my work"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step_ms: -1", "line 2: step_ms"),
        ("step_ms: 0", "under a microsecond"),
        ("step_ms: 5\neger_ms: 1", "meant to be eager_ms"),
        ("step_ms: 5\nexperts: {total: 2, active: 3, ms_per_expert: 1}", "active is more"),
    ],
)
def test_profiles_that_are_refused(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(f"format: 1\n{text}\n")
    with pytest.raises(InputError, match=message):
        read_profile(tmp_path / "p.yaml")


def test_the_default_profile_fits_its_schema():
    assert conforms(yaml.safe_load(DEFAULT_PROFILE.read_text()), "profile")


def test_a_check_does_not_import_the_heavy_packages():
    code = "import sys, batchlab.cli.check, batchlab.plugin, batchlab.labs.batching"
    code += "; print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "batchlab.labs.batching" in loaded
    assert not loaded & {"numpy", "matplotlib", "batchlab_reference.simulator.engine"}


@pytest.mark.parametrize(
    ("cost", "rate"),
    [(StepCost(3, 0.01, 0.02, 2e-5), 6), (StepCost(150, 4, 9, 3e-3), 0.3)],
    ids=["fast and idle", "slow and busy"],
)
def test_a_fit_finds_the_costs_that_made_the_run(cost, rate):
    draw, engine = random.Random(0), Settings(max_num_seqs=16)
    requests = [Request(draw.randint(50, 1500), draw.randint(2, 200)) for _ in range(100)]
    times = poisson(100, rate, 0)
    made = simulate(requests, times, engine, cost).timings
    fitted = fit(made, engine)
    assert fitted[:2] == pytest.approx(cost[:2], rel=0.1)
    again = simulate(requests, times, engine, fitted).timings.metrics()
    assert again.e2e_ms == pytest.approx(made.metrics().e2e_ms, rel=0.02)


def test_a_fit_counts_the_memory_that_shared_prefixes_save():
    draw, engine, cost = random.Random(0), Settings(kv_tokens=3000), StepCost(20, 0.1)
    requests = [Request(draw.randint(400, 700), draw.randint(20, 90)) for _ in range(30)]
    shared = Prefixes([[draw.choice("ab")] * 390 + [index] for index in range(30)], 1)
    times = poisson(30, 20, 0)
    made = simulate(requests, times, engine, cost, shared).timings
    again = simulate(requests, times, engine, fit(made, engine, shared), shared).timings
    assert again.metrics().ttft_ms == pytest.approx(made.metrics().ttft_ms, rel=0.02)
    apart = simulate(requests, times, engine, cost).timings
    assert apart.metrics().ttft_ms.mean > 2 * made.metrics().ttft_ms.mean


def test_nothing_after_until_reaches_the_profile(tmp_path):
    run("simulate", WORKLOAD, "--rate=3", "--out=out.csv")
    rows = zip(
        *map(column, ("arrival_ms", "prompt_tokens", "output_tokens", "ttft_ms", "e2e_ms")),
        strict=True,
    )
    start, lines = (
        min(column("arrival_ms")),
        ["arrival_ms,prompt_tokens,output_tokens,ttft_ms,e2e_ms"],
    )
    for at, prompt, output, *times in rows:
        ttft, e2e = (time * 3 if at + time - start > 15_000 else time for time in times)
        lines.append(f"{at},{prompt + 99 * (at - start > 15_000)},{output},{ttft},{e2e}")
    (tmp_path / "changed.csv").write_text("\n".join(lines))

    assert "poor" not in run("calibrate", "out.csv", "--until=15", "--out=a.yaml")
    assert "the fit is poor" in run("calibrate", "changed.csv", "--until=15", "--out=b.yaml")
    profile = (tmp_path / "a.yaml").read_text()
    assert profile == (tmp_path / "b.yaml").read_text()
    assert conforms(yaml.safe_load(profile), "profile")

    assert is_unedited(profile.encode())
    (tmp_path / "a.yaml").write_text(profile + "eager_ms: 3\n")
    with pytest.raises(InputError, match="pass --force"):
        run("calibrate", "out.csv", "--out=a.yaml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([INVENTED / "azure.csv"], "no record of a run"),
        ([INVENTED / "run.jsonl", "--until=1.5"], "there are 2 by 1.5 s"),
        ([INVENTED / "run.jsonl", "--prefixes", INVENTED / "azure.csv"], "with hash_ids"),
    ],
)
def test_runs_that_cannot_be_fitted(arguments, message):
    with pytest.raises(InputError, match=message):
        run("calibrate", *arguments, "--out=p.yaml")


def test_a_run_with_more_decodes_than_the_options_allow_is_named():
    ranks = ["--max-num-seqs=3", "--data-parallel-size=2", "--enable-expert-parallel"]
    with open("w.json", "w") as file:
        json.dump([Request(40 + 30 * n, 9 + n)._asdict() for n in range(12)], file)
    run("simulate", "w.json", "--out=out.csv", *ranks)
    printed = run("calibrate", "out.csv", "--out=p.yaml", ranks[0])
    assert "has 6 requests decoding at once, and these options allow 3." in printed
    assert "Warning" not in run("calibrate", "out.csv", "--out=p.yaml", *ranks)


def test_a_vllm_runs_ttft_counts_from_when_its_scheduler_saw_the_request(tmp_path):
    draw, cost = random.Random(0), StepCost(40, 0.02)
    requests = [Request(draw.randint(50, 900), draw.randint(20, 60)) for _ in range(60)]
    made = simulate(requests, poisson(60, 5, 0), Settings(), cost)
    times = np.array([made.queued_ms, made.first_token_ms, made.last_token_ms]).T / 1000
    keys = ("input_toks", "output_toks", "queued_ts", "first_token_ts", "last_token_ts")
    rows = (zip(keys, (*a, *b), strict=True) for a, b in zip(requests, times, strict=True))
    (tmp_path / "r.jsonl").write_text("".join(json.dumps(dict(row)) + "\n" for row in rows))
    assert largest_error(run("calibrate", "r.jsonl", "--out=p.yaml")) < 5


def test_a_long_run_needs_until(tmp_path):
    rows = "".join(f"{1000 * second},10,3,20,60\n" for second in range(5001))
    (tmp_path / "r.csv").write_text(
        f"arrival_ms,prompt_tokens,output_tokens,ttft_ms,e2e_ms\n{rows}"
    )
    with pytest.raises(InputError, match=r"there are 5,001.*--until"):
        run("calibrate", "r.csv", "--out=p.yaml")
    assert "poor" not in run("calibrate", "r.csv", "--until=5", "--out=p.yaml")


# The real runs are of vLLM 0.19.
ITS_BLOCKS = "--block-size=16"


@needs_real_files
@pytest.mark.parametrize(
    ("gpu", "option", "limit"),
    [("RTXPRO6000", "--max-num-seqs=128", 0.02), ("RTX4090", "--kv-tokens=41408", 0.10)],
)
@pytest.mark.slow
def test_half_of_a_real_run_predicts_the_whole(tmp_path, gpu, option, limit):
    path = REAL / "vllm_runs" / f"{gpu}_Llama-3.1-8B" / "requests.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    keys = ("queued_ts", "first_token_ts", "last_token_ts", "input_toks", "output_toks")
    arrival, first, last, prompts, outputs = (np.array([row[k] for row in rows]) for k in keys)
    half = (last.max() - arrival.min()) / 2
    printed = run("calibrate", path, option, ITS_BLOCKS, "--until", half, "--out=p.yaml")
    assert ("give --prefixes" in printed) == ("kv-tokens" in option)

    table = np.column_stack([arrival - arrival.min(), prompts, outputs])
    np.savetxt("t.csv", table, "%f,%d,%d", header="arrived_at,num_prefill_tokens,num_decode_tokens")
    run("simulate", "t.csv", option, ITS_BLOCKS, "--profile=p.yaml", "--out=out.csv")
    ttft, e2e = (np.array(column(name)) / 1000 for name in ("ttft_ms", "e2e_ms"))
    errors = abs(fifteen(0, ttft, e2e, outputs) / fifteen(arrival, first, last, outputs) - 1)
    assert errors[:, 0].max() <= 0.02
    assert errors.max() <= limit


# Of the RTX 4090's prompts, those that begin like an earlier one: which, and for how many blocks of
# 16 tokens. Counted in sharegpt-llama-3.1-8b-300-sps10.jsonl of LLMServingSim (MIT).
SHARED_BLOCKS = {
    47: (40, 28), 66: (35, 39), 68: (28, 22), 79: (17, 53), 88: (27, 20), 93: (82, 39),
    117: (45, 24), 128: (63, 52), 139: (117, 62), 140: (76, 24), 152: (31, 2), 158: (107, 38),
    173: (153, 28), 174: (38, 82), 177: (22, 30), 180: (61, 51), 183: (31, 19), 184: (151, 36),
    188: (138, 45), 200: (109, 16), 209: (201, 37), 220: (146, 32), 223: (36, 50), 227: (226, 32),
    235: (56, 52), 237: (207, 79), 265: (149, 37), 280: (147, 51), 281: (186, 51), 285: (165, 45),
    287: (111, 28), 293: (163, 16),
}  # fmt: skip


@needs_real_files
@pytest.mark.slow
def test_with_its_prefixes_the_run_that_preempts_is_within_two_percent(tmp_path):
    path, prompts = REAL / "vllm_runs" / "RTX4090_Llama-3.1-8B" / "requests.jsonl", []
    for index, row in enumerate(map(json.loads, path.read_text().splitlines())):
        earlier, blocks = SHARED_BLOCKS.get(index, (0, 0))
        shared = prompts[earlier]["input_tok_ids"][: 16 * blocks] if blocks else []
        ids = shared + [index] * (row["input_toks"] - len(shared))
        prompts.append(row | {"input_tok_ids": ids})
    (tmp_path / "ids.jsonl").write_text("".join(json.dumps(row) + "\n" for row in prompts))
    options = ["--kv-tokens=41408", "--until=91.78", "--prefixes=ids.jsonl", "--out=p.yaml"]
    assert largest_error(run("calibrate", path, ITS_BLOCKS, *options)) <= 2


TWO_RANKS = REAL / "vllm_runs" / "RTXPRO6000_Qwen3-30B-A3B-Instruct-2507" / "requests.jsonl"


@pytest.mark.skipif(not TWO_RANKS.exists(), reason="this real run is not in ../shared/data")
def test_half_of_a_real_run_on_two_ranks_predicts_the_whole():
    ranks = ["--max-num-seqs=128", "--data-parallel-size=2", "--enable-expert-parallel"]
    assert largest_error(run("calibrate", TWO_RANKS, *ranks, "--until=32.01", "--out=p.yaml")) <= 10
