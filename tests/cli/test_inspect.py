import json
import re

import pytest

from batchlab.cli import inspect as inspection
from batchlab_reference.errors import InputError
from batchlab_reference.formats.recognition import read_any
from batchlab_reference.formats.results import differences
from field_data import INVENTED, REAL, needs_real_files, read_data
from support import BATCHING, batchlab, conforms

TRACES = ["azure.csv", "vidur.csv", "mooncake.jsonl", "run.jsonl", "workload.json"]
NAMES = sorted(path.name for path in INVENTED.iterdir() if path.suffix != ".md")


def inspected(path):
    contents = read_any(path)
    found = json.loads(json.dumps(inspection.as_json(contents), allow_nan=False))
    assert list(inspection.as_text(contents))
    return found


def three(latency):
    return [latency[key] for key in ("mean", "p50", "p99")]


@pytest.fixture
def edited(tmp_path):
    """One of the invented files with some text replaced, under a name that says nothing."""

    def edit(name, *changes):
        text = (INVENTED / name).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert re.search(old, text)
            text = re.sub(old, new, text)
        (tmp_path / "file").write_text(text)
        return tmp_path / "file"

    return edit


@pytest.mark.parametrize("name", NAMES)
def test_output_fits_the_schema_whatever_the_name_and_encoding(name, tmp_path):
    saved = tmp_path / "saved.dat"
    saved.write_text((INVENTED / name).read_text(), encoding="utf-16", newline="\r\n")
    assert inspected(saved) == inspected(INVENTED / name)
    assert conforms(inspected(saved), "inspection")


@pytest.mark.parametrize("name", TRACES)
def test_traces_agree_and_serve_as_a_labs_workload(name):
    trace, lengths = read_any(INVENTED / name), [(1200, 30), (80, 5), (400, 65)]
    assert (trace.requests, list(trace.arrivals_ms)) == (lengths, [0, 500, 2750])
    found = inspected(INVENTED / name)
    assert (found["requests"], found["prompt_tokens"], found["output_tokens"]) == (3, 1680, 100)
    rows = json.loads(BATCHING.read_workload(INVENTED / name))
    assert [(row["prompt_tokens"], row["output_tokens"]) for row in rows] == lengths


@pytest.mark.parametrize(
    "changes",
    [
        (",", ";", r"\.", ",", "1200", "1.200"),
        (",", "\t", "1200", "1,200"),
        ("1200", '"1,200"', ",80,", ",80.0,"),
        (r"\A", "My trace\n\n", r"\n0\.5", "\n,,\n0.5"),
        (r"\A", "```csv\n", r"\Z", "# the end\n```\n"),
        ("num_prefill_tokens", "Num Prefill Tokens", r"\n", ",\n"),
    ],
)
def test_a_trace_as_spreadsheets_save_it(edited, changes):
    assert read_any(edited("vidur.csv", *changes)) == read_any(INVENTED / "vidur.csv")


@pytest.mark.parametrize("name", ["vllm.json", "sglang.jsonl", "table.txt", "aiperf.json"])
def test_one_run_reads_alike_from_each_tool(name):
    run = inspected(INVENTED / name)["runs"][0]
    assert (run["completed"], run["output_tps"]) == (2, 3)
    assert three(run["ttft_ms"]) == [200, 200, 298]
    assert three(run["tpot_ms"]) == [30, 30, 39.8]
    assert three(run["itl_ms"]) == [30, 25, 59.1]
    assert "saved as" not in " ".join(run["warnings"])


def test_guidellms_itl_is_our_tpot_and_its_percentiles_are_explained():
    (run,) = inspected(INVENTED / "guidellm.json")["runs"]
    assert (three(run["tpot_ms"]), three(run["itl_ms"])) == ([30, 20, 40], [None] * 3)
    assert three(run["recomputed"]["ttft_ms"]) == [200, 200, 298]
    assert re.search("p99 is saved as 300 .* 298. .* nearest rank", " ".join(run["warnings"]))


@pytest.mark.parametrize(
    ("delimiter", "times"),
    [
        (",", ["0.0 ms", '"1,500.75"', "2.5s"]),
        ("\t", ["0", "1,500.75 ms", "2,500,000 us"]),
        (";", ["0,0", "1.500,75", "2 500"]),
        (";", ["0 MS", "1'500.75", "2500.0"]),
    ],
)
def test_times_with_separators_and_units(delimiter, times):
    rows = [
        ("arrival_ms", "prompt_tokens", "output_tokens"),
        *((t, "7 tokens", "1") for t in times),
    ]
    trace = read_data("".join(delimiter.join(row) + "\n" for row in rows).encode(), "trace")
    assert (list(trace.arrivals_ms), trace.requests[0]) == ([0, 1500.75, 2500], (7, 1))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("sglang.jsonl", (r"(?m)^(?=\{)", "=== rate 4 ===\n")),
        ("sglang.jsonl", (r"\n(?=\{)", "\n\n[run 2]\n8\n")),
        ("mooncake.jsonl", (r"\A", "Monday's trace:\n")),
    ],
)
def test_labels_between_json_lines_are_skipped_with_a_warning(edited, name, changes):
    found, plain = inspected(edited(name, *changes)), inspected(INVENTED / name)
    (warning,) = set(found["warnings"]) - set(plain["warnings"])
    assert "not JSON were skipped" in warning
    for one in (found, plain, *found.get("runs", ()), *plain.get("runs", ())):
        del one["warnings"]
    assert found == plain


@pytest.mark.parametrize(
    "stored",
    [
        json.dumps,
        repr,
        lambda text: json.dumps({"job": 7, "stdout": f"\x1b[1m{text}"}).replace("=", "\\u003d"),
        lambda text: json.dumps({"cells": [{"text": text.splitlines(keepends=True)}]}, indent=1),
        lambda text: json.dumps(text.splitlines()),
        lambda text: "\n".join(json.dumps({"log": f"{line}\r\n"}) for line in text.splitlines()),
    ],
)
def test_a_table_inside_strings(stored):
    table = INVENTED / "table.txt"
    assert read_data(stored(table.read_text()).encode(), "job") == read_any(table)


@pytest.mark.parametrize(
    ("above", "failed"),
    [
        ("Namespace(backend='vllm', num_prompts=400, seed=0)", 398),
        ("$ vllm bench serve --num-prompts 400", 398),
        ("100%|##| 1/1 [00:01]\r 50%|# | 3/6 [00:01]\r100%|##| 6/6 [00:02<00:00]", 4),
        ("num_prompts=400\n100%|##| 2/2 [00:02<00:00]", 0),
        ("100%|##| 1/1 [00:01]", None),
        ("Loading shards: 100%|##| 9/9 [00:01]", None),
    ],
)
def test_the_console_tells_how_many_requests_were_lost(edited, above, failed):
    table = edited("table.txt", r"(?m)^Failed.*\n|\Z", "").read_text()
    first, second = read_data(f"{above}\n{table}{table}".encode(), "console").runs
    assert (first.failed, second.failed) == (failed, None)
    assert any("failed or did not finish" in one for one in first.warnings) == bool(failed)


def test_the_token_budget_is_what_the_scheduler_was_left_with(edited):
    line = "WARNING max_num_scheduled_tokens is set to 2048 based on the speculative settings.\n"
    changes = "}", ", 'max_num_batched_tokens': 2304}"
    assert read_any(edited("vllm.log", *changes)).token_budget == 2304
    assert read_any(edited("vllm.log", *changes, r"\Z", line)).token_budget == 2048


@pytest.mark.parametrize("changes", [(), (r"Time +|HH:MM:SS +| 09:\S+", " ")])
def test_nvidia_smi_dmon(edited, changes):
    log = read_any(edited("dmon.txt", *changes))
    power = [(one.gpu, one.unit, one.mean) for one in log.columns if one.name == "pwr"]
    assert (log.samples, power) == (3, [("0", "W", 235), ("1", "W", 20)])
    assert re.search("no value for mtemp.*sm is the share of time", " ".join(log.warnings))


def test_comments_above_json_are_skipped(edited):
    assert read_any(edited("vllm.json", r"\A", "// Mine\n# 2\n")) == read_any(
        INVENTED / "vllm.json"
    )


def test_what_a_file_cannot_tell_is_null(edited):
    assert read_any(edited("aiperf.json", r"2\.0", "null")).runs[0].saved.completed is None
    old = inspected(INVENTED / "sglang.jsonl")["runs"][1]
    assert (three(old["ttft_ms"]), three(old["tpot_ms"])) == ([None, 85, None], [None] * 3)


def test_tables_pasted_among_other_text(edited):
    pasted = edited(
        "table.txt", r"(?m)^(?=.)", "INFO > ", r"(?s)\A.*", r"Ours:\n\g<0>Again:\n\g<0>"
    )
    assert inspected(pasted)["runs"] == inspected(INVENTED / "table.txt")["runs"] * 2


@pytest.mark.parametrize("end", ["=" * 50, ""])
def test_settings_printed_above_a_table_belong_to_it(end):
    rows = "Successful requests: 9\nOutput token throughput (tok/s): 5\nP99 ITL (ms): 3"
    text = "".join(
        f"Traffic request rate: {rate}\nMaximum request concurrency: {cap}\n"
        f"== Serving Benchmark Result ==\n{rows}\n{end}\n"
        for rate, cap in (("2.0", "None"), ("inf", "64"))
    )
    runs = read_data(text.encode(), "pasted").runs
    assert [(run.request_rate, run.max_concurrency) for run in runs] == [(2, None), (None, 64)]


@pytest.mark.parametrize(
    ("text", "kv_tokens", "warning"),
    [
        ("# rocm blocks: 100, # CPU blocks: 7", 1600, "16 tokens is assumed"),
        ("non-default args: {'data_parallel_size': 2}\nKV cache size: 9 tokens", 9, "2 data-par"),
        ("server_args={'dp_size': 4}\nmax_total_num_tokens=9", 9, "4 data-parallel"),
    ],
)
def test_logs_of_other_releases(text, kv_tokens, warning):
    log = read_data(f"{text}\n".encode(), "log")
    assert log.kv_tokens == kv_tokens
    assert warning in log.warnings[0]


def test_a_log_with_lines_of_json_keeps_its_other_lines():
    log = read_data(b'GPU KV cache size: 9 tokens\n{"event": "request"}\n', "log")
    assert (log.kv_tokens, log.warnings) == (9, [])


def test_nvidia_smi_drops_no_reading_and_averages_no_label():
    text = "driver_version, temperature.gpu.tlimit\n535.104, 5\n535.104, -3\n535.104, ERR!\n"
    log = read_data(text.encode(), "log")
    assert [(one.name, one.mean) for one in log.columns] == [("temperature.gpu.tlimit", 1)]
    assert re.search("pooled.*no value for temperature", " ".join(log.warnings))
    with pytest.raises(InputError, match=r"line 4: .*not a reading"):
        read_data(text.replace("ERR!", "hot").encode(), "log")


def test_server_logs(edited):
    for name, limit in (("sglang.log", 256), ("vllm.log", None)):
        log = read_any(INVENTED / name)
        assert (log.kv_tokens, log.context_tokens) == (120_000, 32_768)
        assert (log.max_running_requests, log.max_running_was_set) == (limit, False)
        assert (log.peak_running, log.peak_waiting) == (40, 3)
    log = read_any(INVENTED / "sglang.log")
    assert (log.max_queued_requests, log.graph_batches, log.eager_batches) == (32, 1, 1)
    coloured = edited("vllm.log", "120,000", "\x1b[1m120,000\x1b[0m", "}", ", 'max_num_seqs': 8}")
    assert read_any(coloured)[1:4] == (120_000, 8, True)
    assert read_any(edited("sglang.log", ".*max_total.*", ""))[1:3] == (None, None)


def test_nvidia_smi(edited):
    for path in (INVENTED / "nvidia-smi.csv", edited("nvidia-smi.csv", r" [%W]\b| %", "")):
        power = [one for one in read_any(path).columns if one.name == "power.draw"]
        assert [(one.gpu, one.unit, one.mean) for one in power] == [("0", "W", 235), ("1", "W", 20)]
    bare = read_any(edited("nvidia-smi.csv", r"\A.*\n", ""))
    assert (bare.samples, [one.unit for one in bare.columns]) == (3, [None, "%", "W"])


@pytest.mark.parametrize(
    ("name", "changes", "warning"),
    [
        ("vllm.json", (), "failed or did not finish.*: 1"),
        ("vllm.json", ("timed out", "", '"completed": 2', '"completed": 3'), "1 empty replies"),
        ("vllm.json", ("298", "250"), "TTFT p99 is saved as 250 and recomputed as 298. No known"),
        ("vllm.json", ("39.8", "45"), "TPOT p99 is saved as 45 .* when its stream closes"),
        ("vllm.json", (r"\[3, 3", "[5, 5"), "A chunk carries 2.00 tokens"),
        ("vllm.json", ('"inf"', "8"), "8 requests/s were offered and 1 served"),
        ("table.txt", (r"=+\n\Z", ""), "no closing line"),
        ("aiperf.json", (r"\A\{", '{"was_cancelled": true,'), "stopped early"),
        ("vllm.log", (), "worst case, not a limit"),
        ("vllm.log", (r"(?s)\A.*", r"\g<0>\g<0>"), "starts 2 times"),
        ("vidur.csv", (",5\n", ",0\n"), "no prompt or no output.*: 1"),
        ("vidur.csv", ("2.75", "0.25"), "not in order"),
        ("mooncake.jsonl", ("1200", "40"), "more hash_ids than blocks of 512 .* is in ms"),
        ("nvidia-smi.csv", (r"9\.50 W\n", ""), "no line end"),
        ("sglang.log", (r"(?s)000, chunked.*", ""), "no line end"),
        ("nvidia-smi.csv", (r"\n", ",\n"), "no value for memory.used"),
    ],
)
def test_warnings(edited, name, changes, warning):
    assert re.search(warning, " ".join(inspected(edited(name, *changes))["warnings"]))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("vllm.json", (r"(?s)0\.06.*", "0."), "line 3: .*cut short"),
        ("mooncake.jsonl", (r": 65.*\n", ""), "line 3: .*cut short"),
        ("azure.csv", (",65\n", ""), "line 4: .*cut short"),
        ("table.txt", (r"(?s)Median TPOT.*", ""), "line 1: the table is cut short"),
        ("nvidia-smi.csv", (", 239.50 W\n", ""), "line 4: .*cut short"),
        ("azure.csv", ("2024-03-01 09", "01.03.2024 09"), "line 2: .*neither seconds nor a time"),
        ("azure.csv", ("2024-03-01[^,]*", "1709283600000"), "line 2: .*too large to be seconds"),
        ("azure.csv", (",Generated", ",Other"), "has no GeneratedTokens"),
        ("vidur.csv", (r"(?s)\n.*", "\n"), "no requests"),
        ("vidur.csv", ("1200", "-4"), "line 2: request 1 has num_prefill_tokens"),
        ("vidur.csv", (",", ";", "1200", "12.000"), "not plainly a whole number"),
        ("vidur.csv", (r"0\.5", "nan"), "line 3: request 2 has arrived_at"),
        ("vidur.csv", (r"0\.5", "#DIV/0!"), "line 3: request 2 has arrived_at"),
        ("mooncake.jsonl", ('"timestamp": 500, ', ""), "line 2: request 2 has no timestamp"),
        ("run.jsonl", ("64.625", "1"), "line 2: request 2 is answered before it arrives"),
        ("vllm.json", (r", \[\]", ""), "itls has 2 entries, but ttfts has 3"),
        ("vllm.json", ("298", '"slow"'), "p99_ttft_ms is .slow."),
        ("vllm.json", (r"0\.06", "-0.06"), "negative value .* entry 2"),
        ("dmon.txt", ("42 .*", ""), "line 8: .*cut short"),
        ("vidur.csv", (",", "\t", r"2\.75", "2,750"), "line 4: .*another decimal mark"),
        ("vidur.csv", (r"2\.75", "3 days"), "line 4: request 3 has arrived_at"),
        ("mooncake.jsonl", (r'\{"timestamp": 500', "00"), "line 2: request 2 is not a JSON"),
        ("aiperf.json", ('"sec"', '"ticks"'), "time_to_first_token.unit"),
        ("vllm.log", (r"(?s)\A.*", "Dear diary, 5 things"), "unknown"),
        ("vllm.json", (r"(?s)\A.*", "[1, 2]"), "unknown"),
    ],
)
def test_files_that_are_refused(edited, name, changes, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read_any(edited(name, *changes))


def test_the_command():
    run = batchlab("inspect", INVENTED / "vllm.json", "--json")
    assert json.loads(run.stdout) == inspected(INVENTED / "vllm.json")
    assert "Warning: Requests that failed" in batchlab("inspect", INVENTED / "vllm.json").stdout
    run = batchlab("inspect", INVENTED / "README.md")
    assert (run.returncode, "README.md: this kind of file is unknown" in run.stderr) == (2, True)


@needs_real_files
@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("traces/*", "trace"),
        ("vllm_runs/*/*.jsonl", "trace"),
        ("*_results/**/*.*", "benchmark"),
        ("logs/*", "server-log"),
        ("nvidia_smi/*", "gpu-log"),
    ],
)
def test_every_real_file_is_read(pattern, kind):
    found = [inspected(path) for path in REAL.glob(pattern)]
    assert {one["kind"] for one in found} == {kind}
    for one in found:
        assert conforms(one, "inspection")
        assert not re.search("No known habit|is not the output tokens", " ".join(one["warnings"]))
        assert all(run["completed"] and run["ttft_ms"]["p50"] for run in one.get("runs", ()))


@needs_real_files
@pytest.mark.parametrize("pattern", ["benchmaq*_detailed.*", "rsevilla*"])
def test_real_summaries_match_their_detail(pattern):
    runs = [read_any(path).runs[0] for path in REAL.rglob(pattern)]
    assert {len(list(differences(run.saved, run.recomputed))) for run in runs} == {0}


@needs_real_files
def test_real_empty_replies_are_found():
    (run,) = read_any(next(REAL.rglob("dstack*_detailed.json"))).runs
    assert (run.saved.completed, run.recomputed.completed) == (1000, 621)
    assert run.recomputed.ttft_ms.mean == pytest.approx(run.saved.ttft_ms.mean * 1000 / 621)
    assert run.warnings[0].startswith("379 empty replies")


@needs_real_files
def test_real_tables_match_their_result_files():
    for table in REAL.rglob("*_table.txt"):
        detailed = next(table.parent.glob(table.name.replace("table.txt", "detailed.*")))
        pasted, saved = (inspected(path)["runs"][0] for path in (table, detailed))
        assert pasted["output_tps"] == pytest.approx(saved["output_tps"], abs=0.005)
        for key in ("ttft_ms", "tpot_ms", "itl_ms", "e2e_ms"):
            assert three(pasted[key]) == pytest.approx(three(saved[key]), abs=0.005)


@needs_real_files
def test_real_logs():
    limits = [read_any(path)[1:3] for path in sorted(REAL.glob("logs/*"))]
    assert limits == [(185_897, 48), (3_875_400, 32), (94_135, 32)]
