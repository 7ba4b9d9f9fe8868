import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from filelock import SoftFileLock
from typer.testing import CliRunner

from batchlab.cli._app import build
from batchlab.readers import manifest, manifest_folder
from batchlab.readers.manifest import Entry
from batchlab_reference.errors import InputError
from batchlab_reference.formats.recognition import read_any
from batchlab_reference.formats.results import differences
from batchlab_reference.formats.simulated_results import read_point
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.cost import Experts, StepCost
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point, draw_lengths, run_point
from support import conforms, contents

TYPED = """\
# Measured on Tuesday.
format: 1
runs:
- file: .\\runs\\a.json  # the first
  seed: 0
  rate: inf
  settings:
    --Max-Num-Batched-Tokens: 16,384
    enforce-eager: True

# This one was noisy.
- {file: b.jsonl, run: 2, seed: 1, concurrency: 8, clock_mhz: 2400, source: probe}
# The end.
"""
POINT = Point(Settings(), StepCost(5, 0.1, experts=Experts(8, 2, 0.5)), 20, (5, 7), (2, 30), 4, 9.0)


def sweep(folder, *options):
    arguments = ["sweep", f"--out={folder}", "--requests=20", *options]
    result = CliRunner().invoke(build(arguments[0]), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_typed_manifest(encoding):
    settings = {"max_num_batched_tokens": 16384, "enforce_eager": True}
    assert manifest.parse(TYPED.replace("\n", "\r\n").encode(encoding), "m") == (
        Entry("runs/a.json", 0, math.inf, settings=settings),
        Entry("b.jsonl", 1, concurrency=8, source="probe", clock_mhz=2400, run=2),
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("file: a, seed: 0", "its rate or its concurrency"),
        ("file: a, rate: 1", "line 3: .*'seed' is a required"),
        ("file: a, seed: 0, rate: fast", "rate is 'fast'"),
        ("file: a, seed: 0, rate: 0", "minimum"),
        ("file: a, seed: 0, concurency: 1", "meant to be concurrency"),
        ("file: x/../../a, seed: 0, rate: 1", "in the manifest's folder"),
        ("file: /a, seed: 0, rate: 1", "in the manifest's folder"),
        ("file: a, seed: 0, rate: 1, settings: {a-b: 1, a_b: 2}", "a_b is given twice"),
        ("file: a, seed: 0, rate: 1, settings: {budget: 16,384}", "'384' is no name"),
        ("file: a, seed: 0, rate: 1}\n- {file: ./a, run: 1, seed: 1, rate: 1", "listed twice"),
    ],
)
def test_manifests_that_are_refused(entry, message):
    with pytest.raises(InputError, match=f"^m.yaml.*{message}"):
        manifest.parse(f"format: 1\nruns:\n- {{{entry}}}\n".encode(), "m.yaml")


def test_adding_keeps_the_other_entries_and_the_comments(tmp_path):
    (tmp_path / manifest.NAME).write_text(TYPED)
    first, _ = manifest_folder.read(tmp_path)
    new = Entry("né: 1.json", 2, 1e-5, settings={"model": "a/b, c", "tag": "null", "x": None})
    changed = Entry("b.jsonl", 7, 2, run=2)
    manifest_folder.add(tmp_path, new)
    manifest_folder.add(tmp_path, changed)
    assert manifest_folder.read(tmp_path) == (first, changed, new)
    text = (tmp_path / manifest.NAME).read_text()
    assert text.startswith(TYPED[: TYPED.index("- {")])
    assert text.endswith("# The end.\n")


def test_replacing_an_entry_keeps_the_comment_on_the_next(tmp_path):
    (tmp_path / manifest.NAME).write_text(TYPED)
    manifest_folder.add(tmp_path, Entry("runs/a.json", 9, 1, settings={"a": 1}))
    assert manifest_folder.read(tmp_path)[0].seed == 9
    assert (tmp_path / manifest.NAME).read_text().endswith(TYPED[TYPED.index("# This one") :])


def test_adding_to_a_manifest_with_comments_and_no_runs(tmp_path):
    (tmp_path / manifest.NAME).write_text("# Mine.\nformat: 1\nruns:\n")
    manifest_folder.add(tmp_path, entry := Entry("a", 0, 0.5))
    assert (tmp_path / manifest.NAME).read_bytes() == b"# Mine.\n" + manifest.dump([entry])


def test_a_lock_that_is_held_is_named(tmp_path):
    held = SoftFileLock(tmp_path / ".manifest.yaml.lock")
    with held, ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="holds this lock"):
        pool.submit(manifest_folder.add, tmp_path, Entry("a", 0, 1), wait_s=0).result()


def test_adding_to_a_manifest_on_one_line(tmp_path):
    (tmp_path / manifest.NAME).write_text("{format: 1, runs: [{file: a, seed: 0, rate: 1}]}")
    manifest_folder.add(tmp_path, Entry("b", 1, 1))
    assert manifest_folder.read(tmp_path) == (Entry("a", 0, 1), Entry("b", 1, 1))


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    entries = {Entry(f"{seed}.json", seed, 1) for seed in range(8)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda entry: manifest_folder.add(tmp_path / "new", entry), entries))
    assert set(manifest_folder.read(tmp_path / "new")) == entries
    assert [path.name for path in (tmp_path / "new").iterdir()] == [manifest.NAME]


def test_lengths_cover_their_range_and_follow_the_seed_alone():
    def lengths(point):
        result = run_point(point, detailed=True)
        return list(zip(result["input_lens"], result["output_lens"], strict=True))

    requests = lengths(POINT)
    assert requests == draw_lengths(20, (5, 7), (2, 30), 4)
    assert {prompt_tokens for prompt_tokens, _ in requests} == {5, 6, 7}
    assert requests == lengths(POINT._replace(concurrency=3))
    assert requests != lengths(POINT._replace(seed=5))


@pytest.mark.parametrize("load", ["--rates=1,inf", "--concurrency=1,8"])
def test_every_run_is_listed_and_can_be_repeated_from_its_file(tmp_path, load):
    printed = sweep(tmp_path, load, "--vary=max-num-batched-tokens=2048,16384", "--first-seed=5")
    entries = manifest_folder.read(tmp_path)
    assert conforms(yaml.safe_load((tmp_path / manifest.NAME).read_text()), "manifest")
    assert len(entries) == len(list(tmp_path.glob("*.json"))) == 12
    ttfts = []
    for entry in entries:
        saved = json.loads((tmp_path / entry.file).read_text())
        point = read_point(Source.open(tmp_path / entry.file))
        assert run_point(point) == saved
        assert (entry.seed, entry.rate or math.inf, entry.concurrency) == point[-4:-1]
        assert Settings(**entry.settings) == point.settings
        ttfts.append(saved["median_ttft_ms"])
    assert conforms(saved, "simulation")
    assert {entry.seed for entry in entries} == {5, 6, 7}
    least, middle, most = sorted(ttfts[-3:])
    assert f"16384 {middle:,.0f} ({least:,.0f}-{most:,.0f})" in " ".join(printed.split())


@pytest.mark.parametrize("gpu", [[], ["--defaults-for=h100"]])
def test_the_runs_differ_only_in_what_is_varied(tmp_path, gpu):
    sweep(tmp_path, "--rates=1", "--seeds=1", "--vary=max-num-batched-tokens=128,2048", *gpu)
    small, large = (entry.settings for entry in manifest_folder.read(tmp_path))
    assert small.items() - large.items() == {("max_num_batched_tokens", 128)}


def test_the_detail_bears_out_the_summary(tmp_path):
    sweep(tmp_path, "--rates=4", "--seeds=1", "--detailed", "--kv-tokens=9000")
    (run,) = read_any(tmp_path / manifest_folder.read(tmp_path)[0].file).runs
    assert not list(differences(run.saved, run.recomputed))
    assert "simulated, not measured" in run.warnings[0]


def test_a_sweep_adds_to_a_folder_and_replaces_only_the_same_run(tmp_path):
    sweep(tmp_path, "--rates=1", "--seeds=1")
    sweep(tmp_path, "--rates=1", "--seeds=1", "--vary=static=false,true")
    assert [entry.settings["static"] for entry in manifest_folder.read(tmp_path)] == [False, True]
    before = contents(tmp_path)
    with pytest.raises(InputError, match="with these inputs"):
        sweep(tmp_path, "--rates=2,1", "--output-tokens=9")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --rates or --concurrency"),
        ("--rates=1,nan", "'nan' is neither"),
        ("--concurrency=0", "from 1 to"),
        ("--rates=1 --vary=budget=1", "no such engine option"),
        ("--rates=1 --vary=max-num-batched-tokens=2,048", "'048' is not"),
        ("--rates=1 --vary=static=maybe", "true and false"),
        ("--rates=1 --prompt-tokens=9:3", "the least first"),
        ("--rates=1 --vary=kv-tokens=9000,100", "could never fit"),
        ("--rates=1 --vary=max-num-seqs=8,4096", "vLLM refuses to start"),
        ("--rates=1 --max-num-seqs=99 --vary=max-num-batched-tokens=64,128", "vLLM refuses"),
        ("--rates=1 --seeds=5000", "the limit is 1,000"),
    ],
)
def test_wrong_sweeps_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, *options.split())
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"requests": 20', '"requests": 900000', "too long to repeat"),
        ('"max_num_seqs": 256', '"max_num_seqs": 0', "max_num_seqs is 0"),
        ('"kv_tokens": null', '"kv_tokens": 16', "too small"),
        ('"active": 2', '"active": 9', "active is 9"),
        ("[5, 7]", "[7, 5]", "the least and the most"),
        ('"format": 1', '"format": 2', "format is not 1"),
    ],
)
def test_recorded_inputs_that_cannot_be_repeated(old, new, message):
    text = json.dumps(run_point(POINT))
    assert read_point(Source(text, "r.json")) == POINT
    with pytest.raises(InputError, match=message):
        read_point(Source(text.replace(old, new), "r.json"))
