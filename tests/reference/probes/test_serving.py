import json
import sys
import threading
from itertools import count

import pytest

import llama_server
from batchlab import cli
from batchlab.cli import _probe_serving
from batchlab.readers import manifest, manifest_folder
from batchlab_reference.formats.recognition import read_any
from batchlab_reference.formats.results import differences
from batchlab_reference.probes import serving, serving_result
from batchlab_reference.probes.client import Client
from batchlab_reference.simulator import arrivals
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.sweep import draw_lengths
from extras import missing
from mock_server import Answer, event, honest, mock, refusal, refusing, text, usage
from support import WORKLOAD, conforms, contents


@pytest.fixture
def probe(tmp_path, monkeypatch, capsys):
    """Runs the command into `tmp_path`, and gives its exit code and all that it printed."""
    monkeypatch.setenv("no_proxy", "*")

    def run(url, *options):
        call = ["probe", "serving", f"--url={url}", "--model=smollm2", f"--out={tmp_path}"]
        monkeypatch.setattr(sys, "argv", ["batchlab", *call, "--seeds=1", "--requests=4", *options])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


def results(folder):
    found = [json.loads((folder / one.file).read_text()) for one in manifest_folder.read(folder)]
    assert all(conforms(one, "serving_probe") for one in found)
    return found


def lengths(result):
    return list(zip(result["input_lens"], result["output_lens"], strict=True))


@pytest.mark.parametrize(("options", "code"), [((), 0), (("--api=completions",), 2)])
def test_a_server_with_only_chat(probe, options, code):
    with mock(lambda body: honest(body) if "messages" in body else refusal(404, "no")) as server:
        assert probe(server.url, *options)[0] == code
    assert server.seen[-1][0] == ("/v1/completions" if code else "/v1/chat/completions")


def test_several_calls_build_one_sweep(probe, tmp_path):
    with mock() as server:
        for budget in (128, 1024):
            options = "--rates=500,inf", "--seeds=2", f"--setting=max-num-batched-tokens={budget}"
            assert probe(server.url, *options)[0] == 0
        before, sent = contents(tmp_path), len(server.seen)
        code, said = probe(server.url, *options)
        assert (code, contents(tmp_path), len(server.seen)) == (2, before, sent)
        assert "--setting or --first-seed" in said
        assert probe(server.url, *options, "--force", f"--plot={tmp_path}/a.svg")[0] == 0
    entries = manifest_folder.read(tmp_path)
    assert len(entries) == len(results(tmp_path)) == 8
    name = "max-num-batched-tokens-128_rate-500_seed-0.json"
    settings = {"max_num_batched_tokens": 128}
    assert entries[0] == manifest.Entry(name, 0, 500, None, settings, "probe")
    assert "p99 ITL" in (tmp_path / "a.svg").read_text()
    (run,) = read_any(tmp_path / name).runs
    assert run.recomputed.completed == 4
    assert not list(differences(run.saved, run.recomputed))
    prompts = [body["prompt"] for _, _, body in server.seen]
    assert len(set(prompts)) == len(prompts)


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_lengths_are_those_of_a_simulated_sweep(probe, tmp_path, api):
    with mock() as server:
        probe(server.url, f"--api={api}", "--prompt-tokens=20:90", "--output-tokens=2:9")
    assert lengths(results(tmp_path)[0]) == draw_lengths(4, (20, 90), (2, 9), 0)


def test_lengths_from_a_workload(probe, tmp_path):
    with mock() as server:
        probe(server.url, f"--workload={WORKLOAD}")
    rows = json.loads(WORKLOAD.read_text())[:4]
    expected = [(row["prompt_tokens"], row["output_tokens"]) for row in rows]
    assert lengths(results(tmp_path)[0]) == expected


def test_failures_are_in_no_figure_and_the_key_in_no_file(probe, tmp_path, monkeypatch):
    monkeypatch.setenv("BATCHLAB_API_KEY", "sk-secret")
    turns = count()

    def script(body):
        bad = {2: refusal(429, "sk-secret is over its quota"), 3: Answer([text("a")])}
        return bad.get(next(turns)) or honest(body)

    with mock(script) as server:
        code, said = probe(server.url, "--output-tokens=5")
    (result,) = results(tmp_path)
    assert (code, result["completed"], result["failed"]) == (0, 2, 2)
    assert (result["output_lens"], result["total_output_tokens"]) == ([5, 0, 0, 5], 10)
    assert "1 failed, and is in no figure: HTTP 429" in said
    assert read_any(tmp_path / "concurrency-1_seed-0.json").runs[0].recomputed.completed == 2
    assert server.seen[0][1]["Authorization"] == "Bearer sk-secret"
    assert "secret" not in said + str(list(contents(tmp_path).values()))


def test_a_run_with_no_success_is_saved_and_exits_1(probe, tmp_path):
    with mock(lambda body: refusal(500, "broken")) as server:
        assert probe(server.url)[0] == 1
    (result,) = results(tmp_path)
    assert (result["errors"], result["median_ttft_ms"]) == (["HTTP 500: broken"] * 4, None)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--seeds=1", "Connection refused"),
        ("--url=no-scheme", "--url: give the server's address"),
        ("--url={url}/?key=1", "neither a password nor a query"),
        ("--rate=0", "--rates: '0' is neither"),
        ("--concurrency=2 --rate=1", "not both"),
        ("--prompt-tokens=9:3", "the least first"),
        ("--workload=absent.json", "absent.json: the file is missing"),
        ("--setting=128", "not a name and a value"),
        ("--plot=a.pdf", ".png or .svg"),
    ],
)
def test_a_wrong_call_is_named_and_writes_nothing(probe, tmp_path, option, cause):
    with refusing() as url:
        code, said = probe(url, *option.format(url=url).split())
    assert (code, contents(tmp_path)) == (2, {})
    assert cause in said


@pytest.mark.parametrize(("load", "at_once"), [("--concurrency=3", 3), ("--rate=1000", 6)])
def test_an_open_loop_never_waits_and_a_closed_one_holds_its_number(probe, load, at_once):
    together, lock, running, peaks = threading.Barrier(at_once), threading.Lock(), set(), []

    def script(body):
        if body["max_tokens"] == 2:
            with lock:
                running.add(body["prompt"])
                peaks.append(len(running))
            together.wait(timeout=20)
            running.remove(body["prompt"])
        return honest(body)

    with mock(script) as server:
        code, said = probe(server.url, load, "--requests=6", "--output-tokens=2")
    assert (code, max(peaks)) == (0, at_once)
    assert "6 of 6 requests" in said


def test_an_open_loop_keeps_the_seeds_schedule(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with mock() as server:
        met = serving.warm_up(Client(server.url, "m", None, 30))
        exchanges = serving.run(met, [Request(5, 2)] * 5, arrivals.Load(200), seed=3).exchanges
    planned = arrivals.poisson(5, 200, 3)
    due = [planned[0] + 1000 * (one.due - exchanges[0].due) for one in exchanges]
    assert due == pytest.approx(planned)


def result_of(reads, begun=10.0, pause=(15, 15)):
    """Of one request for 16 and 5 tokens that was due at 10 s, with invented times."""
    with refusing() as url:
        client = Client(url, "m", None, 1)
    exchange = client.prepare("a prompt", 5)
    vars(exchange).update(due=10, begun=begun, sent=begun, ended=20, status=200, reads=reads)
    on_time = [(10 + pulse / 100,) * 2 for pulse in range(1000)]
    pauses = sorted([pause, *(one for one in on_time if not pause[0] <= one[0] <= pause[1])])
    traffic = serving.Traffic([exchange], [serving.Pause(*one) for one in pauses])
    server = serving.Server(client, 0, [])
    return serving_result.document(server, [Request(16, 5)], arrivals.Load(50), traffic, {})


READS = [(10.2, text("a")), (10.3, text("b c d")), (10.6, text("e")), (11, text("", "length"))]


def test_a_server_that_is_a_little_late_gets_no_warning():
    last = usage(5) + event({"late_ms": 10.0})
    assert result_of([*READS, (12, last)])["batchlab"]["warnings"] == []


def test_a_lone_pause_that_held_no_stamp_up_is_no_warning():
    assert result_of([*READS, (12, usage(5))], pause=(10.05, 10.1))["batchlab"]["warnings"] == []


def test_the_table_says_when_chunks_carry_several_tokens():
    entry = _probe_serving._entry({}, arrivals.Load(50), 0)
    (warning,) = _probe_serving._warnings({entry: result_of([*READS, (12, usage(5))])})
    assert "several tokens" in warning


@pytest.mark.parametrize(
    "reads",
    [
        [(10.2, text("a") * 5)],
        [(10.2, text("a b c d e"))],
        [(10.2 + n * 5e-5, text("a")) for n in range(5)],
    ],
    ids=["one read", "one chunk", "one write after another"],
)
def test_a_stream_that_came_all_at_once_has_no_tpot(reads, tmp_path):
    result = result_of([*reads, (10.3, text("", "length") + usage(5))])
    (tmp_path / "run.json").write_text(json.dumps(result))
    (run,) = read_any(tmp_path / "run.json").runs
    for found in (run.saved, run.recomputed):
        assert (found.completed, found.tpot_ms.p50, found.itl_ms.p99) == (1, None, None)
        assert found.e2e_ms.mean == pytest.approx(200)
    assert "1 of 1 replies came all at once" in run.warnings[0]


def test_a_very_fast_stream_has_a_tpot():
    reads = [(10.2 + n * 3e-4, text("a")) for n in range(5)]
    result = result_of([*reads, (10.3, text("", "length") + usage(5))])
    assert (result["mean_tpot_ms"], result["batchlab"]["warnings"]) == (pytest.approx(0.3), [])


def test_the_metrics_of_known_times():
    result = result_of([*READS, (12, usage(5))])
    keys = ("mean_ttft_ms", "mean_tpot_ms", "mean_itl_ms", "mean_e2el_ms", "duration")
    assert [result[key] for key in keys] == pytest.approx([200, 100, 200, 600, 0.6])
    assert result["batchlab"]["warnings"] == []


@pytest.mark.parametrize(
    ("last", "delays", "warning"),
    [
        (usage(5), {"begun": 10.1}, "fell behind: it sent requests 100 ms late"),
        (usage(5), {"pause": (10.151, 10.201)}, "fell behind: it waited 50 ms for a CPU"),
        (usage(5), {"pause": (10.549, 10.599)}, "fell behind: it waited 50 ms for a CPU"),
        (usage(5) + event({"late_ms": 42.0}), {}, "had a token 42 ms late"),
        (b"", {}, "reports no usage"),
        (usage(3), {}, "counted 3 output tokens, where 5"),
        (usage(5, 40), {}, "counted 40 prompt tokens, where 16"),
        (usage(5, prompt_tokens_details={"cached_tokens": 15}), {}, "from the server's cache"),
    ],
)
def test_what_makes_a_run_unsound_is_saved_and_inspect_repeats_it(last, delays, warning, tmp_path):
    result = result_of([*READS, (12, last)], **delays)
    (found,) = result["batchlab"]["warnings"]
    assert warning in found
    (tmp_path / "run.json").write_text(json.dumps(result))
    assert found in read_any(tmp_path / "run.json").runs[0].warnings


def test_a_real_llama_server(probe, tmp_path):
    if not llama_server.is_set_up():
        missing("llama.cpp is not set up: `scripts/llama-server --setup` does it")
    options = "--concurrency=2", "--prompt-tokens=40:60", "--output-tokens=3:6"
    with llama_server.serving("--ctx-size", 512, "--parallel", 2) as url:
        for api in ("completions", "chat"):
            assert probe(url, *options, f"--api={api}", f"--setting=api={api}")[0] == 0
        code, said = probe(url, "--prompt-tokens=300", "--requests=1")
    assert code == 1
    assert "HTTP 400" in said
    completions, chat, _ = results(tmp_path)
    for result in (completions, chat):
        assert lengths(result) == draw_lengths(4, (40, 60), (3, 6), 0)
        assert None not in result["batchlab"]["server_tpots_ms"]
        # The server holds back a token that is only part of a character.
        assert 0 < sum(map(len, result["itls"])) <= result["total_output_tokens"] - 4
