"""What makes a candidate's own data sound, and the keys that follow from it."""

import json

import pytest

from batchlab import catalog
from batchlab.core.rules import Failed
from batchlab.core.work import Submission
from batchlab.kit.measurements import probes, soundness, sweeps
from batchlab.kit.measurements.sweeps import Sweep, Trial
from batchlab.kit.questions import Claim
from batchlab.readers.manifest import Entry
from batchlab_reference.errors import InputError
from batchlab_reference.formats.results import BenchmarkRun
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.metrics import Latency, Metrics
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.sweep import Point
from interview_labs import result_of, solved, variant_for, without

POINT = Point(Settings(max_num_seqs=8), StepCost(1), 4, (1, 9), (2, 9), seed=0, rate=1)
SAVED = Metrics(90, 10, 1000, 100, ttft_ms=Latency(p50=100), tpot_ms=Latency(p50=10))


def trial(entry=(), run=(), tool="vLLM", point=None, **saved):
    listed = Entry(**{"file": "a.json", "seed": 0, "rate": 1} | dict(entry))
    return Trial("a.json", listed, BenchmarkRun(SAVED._replace(**saved), **dict(run)), tool, point)


def mistake_of(check, *arguments):
    try:
        check(*arguments)
    except Failed as failure:
        return failure.mistake
    except InputError:
        return "unreadable"
    return None


def recomputed(**figures):
    return trial(run={"recomputed": SAVED._replace(**figures)})


POSSIBLE = {
    None: [
        trial(run={"failed": 10}),
        trial(completed=1),
        trial(run={"failed": 5}, completed=None),
        trial(run={"request_rate": 1.015}),
        trial({"clock_mhz": 7000}),
        trial(output_tps=101.9),
        trial(output_tps=None),
        trial(output_tokens=None),
        trial(duration_s=None),
        trial(duration_s=0.1, output_tps=10_650),
        trial(tool="GuideLLM", output_tps=150),
        trial({"concurrency": 1}, tpot_ms=Latency()),
        trial({"concurrency": 1}, tpot_ms=Latency(mean=25, p50=40)),
        trial({"settings": {"max_num_seqs": 8}}, point=POINT),
        recomputed(ttft_ms=Latency(p50=92)),
        recomputed(ttft_ms=Latency(p50=50), completed=80),
        recomputed(tpot_ms=Latency(p50=5)),
    ],
    "failed-requests": [trial(run={"failed": 11}), trial(completed=0)],
    "mislabelled-run": [
        trial(run={"request_rate": 1.03}),
        trial({"concurrency": 100}, {"max_concurrency": 101}),
        trial({"seed": 1}, point=POINT),
        trial({"settings": {"max_num_seqs": 9}}, point=POINT),
    ],
    "impossible-figure": [
        trial({"clock_mhz": 7001}),
        trial(output_tps=102.5),
        trial(duration_s=0.1, output_tps=10_750),
        trial({"concurrency": 1}, tpot_ms=Latency(mean=26, p50=10)),
        recomputed(ttft_ms=Latency(p50=88)),
    ],
}


@pytest.mark.parametrize(("mistake", "one"), [(m, t) for m in POSSIBLE for t in POSSIBLE[m]])
def test_what_a_run_may_say(mistake, one):
    assert mistake_of(soundness.check_possible, Sweep("m", (one,))) == mistake


@pytest.mark.parametrize(("point", "mistake"), [(POINT, None), (None, "duplicated-runs")])
def test_only_the_simulator_may_give_one_run_at_two_points(point, mistake):
    sweep = Sweep("m", tuple(trial({"rate": rate}, point=point) for rate in (1, 2)))
    assert mistake_of(soundness.check_distinct, sweep, lambda one: one.entry.rate) == mistake


def test_simulated_runs_are_compared_by_what_they_record():
    pair = trial(point=POINT), trial(point=POINT._replace(cost=StepCost(2)))
    assert mistake_of(soundness.check_alike, Sweep("m", pair), pair, []) == "confounded"


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        ([trial(point=POINT._replace(requests=100_001))], "too great a length"),
        ([trial(point=POINT._replace(output_tokens=(1, 5_000_000)))], "too great a length"),
        ([trial(point=POINT), trial({"source": "simulator"})], "From the simulator. The"),
        ([trial({"source": "probe"}, {"model": "m"})], "From batchlab's probe, of m. The"),
    ],
)
def test_a_sweep_that_is_not_repeated_is_unverified(trials, words):
    finding = soundness.provenance(Sweep("m", tuple(trials)))
    assert (finding.evidence, words in finding.note) == ("unverified", True)
    assert "different models" not in finding.note


@pytest.mark.parametrize(
    ("lab", "number", "evidence"),
    [
        ("token-budget", 8, "recomputed"),
        ("concurrency", 9, "recomputed"),
        ("moe-decode", 9, "unverified"),
    ],
)
def test_the_evidence_for_the_references_data(lab, number, evidence):
    step = result_of(lab, without(solved(lab), variant_for(lab).lab.script.name)).steps[number - 1]
    assert (step.status, step.evidence) == ("passed", evidence)


def result(tpot=20, tps=100, ttft=100):
    figures = {"median_ttft_ms": ttft, "median_tpot_ms": tpot, "p99_itl_ms": 50}
    return json.dumps({**figures, "completed": 100, "output_throughput": tps}).encode()


def listing(runs, folder="sweep"):
    """Each run is its manifest entry, and its file."""
    entries = [{"file": f"{n}.json", "seed": n, **entry} for n, (entry, _) in enumerate(runs)]
    files = {f"{folder}/{n}.json": data for n, (_, data) in enumerate(runs)}
    return files | {f"{folder}/manifest.yaml": json.dumps({"format": 1, "runs": entries}).encode()}


def work_of(files):
    return Submission(variant_for("concurrency").case, files)


ONE = [({"rate": 1}, result(tps=1))]
TWO_IN_A_FILE = result(tps=2) + b"\n" + result(tps=3)


@pytest.mark.parametrize(
    ("files", "throughput"),
    [
        (listing([({"rate": 1}, result(tps=2))]) | listing(ONE, "old"), 2),
        (listing([({"rate": 1}, result(tps=2))], "mine") | listing(ONE, "steps"), 2),
        (listing([({"rate": 1, "run": 2}, TWO_IN_A_FILE)]), 3),
        (listing([({"rate": 1}, TWO_IN_A_FILE)]), None),
        (listing([({"rate": 1}, b'[{"prompt_tokens": 1, "output_tokens": 1}]')]), None),
        (listing([]), None),
        (listing(ONE * 501), None),
    ],
)
def test_which_run_is_read(files, throughput):
    if throughput is None:
        assert mistake_of(sweeps.read_sweep, work_of(files), "sweep") == "unreadable"
    else:
        [found] = sweeps.read_sweep(work_of(files), "sweep", "steps").trials
        assert found.figure(sweeps.THROUGHPUT) == throughput


BUDGETS = catalog.load("token-budget").steps[7]
GRAPHS, CLIENTS = catalog.load("concurrency").steps[9:11]


def first_mistake(step, files):
    work = work_of(files)
    return next(
        filter(None, (mistake_of(rule.check, work) for rule in step.rules if not rule.subject)),
        None,
    )


def budgets(sizes, **more):
    points = [(rate, size) for rate in (1, 2, 4) for size in sizes]
    return [
        ({"rate": rate, "settings": {"budget": size}} | more, result(ttft=100 + n))
        for n, (rate, size) in enumerate(points)
    ]


def clients(tpots=(10, 11, 12, 13), rates=(10, 20, 30, 40), counts=(1, 2, 4, 8)):
    rows = zip(counts, tpots, rates, strict=True)
    return [({"concurrency": count}, result(tpot, tps)) for count, tpot, tps in rows]


def graphs(limits=(0, 4), batches=(1, 2, 4), tps=10):
    """A step takes 10 ms on a graph, and 15 eagerly."""
    return [
        (
            {"concurrency": n, "settings": {"graph_max_tokens": most}},
            result(15 if n > most else 10, tps),
        )
        for n in batches
        for most in limits
    ]


def with_setting(runs, **settings):
    (entry, data), *others = runs
    return [(entry | {"settings": settings}, data), *others]


@pytest.mark.parametrize(
    ("step", "runs", "mistake"),
    [
        (BUDGETS, budgets([1, 1, 1, 9, 9, 9]), None),
        (BUDGETS, budgets([1, 1, 1, 5, 9, 9, 9]), None),
        (BUDGETS, budgets([1, 1, 1, 9, 9]), "too-few-seeds"),
        (BUDGETS, budgets([9, 9, 9]), "missing-row"),
        (BUDGETS, budgets([1, 9])[:-1], "missing-row"),
        (BUDGETS, budgets([-1, 9]), "unlabelled-run"),
        (
            BUDGETS,
            [({"concurrency": 1, "settings": {"budget": 9}}, result())],
            "unlabelled-run",
        ),
        (CLIENTS, clients(), None),
        (CLIENTS, clients() + ONE, "unlabelled-run"),
        (
            CLIENTS,
            [(e | {"settings": {"tp": e["concurrency"]}}, r) for e, r in clients()],
            "confounded",
        ),
        (GRAPHS, graphs(), None),
        (GRAPHS, graphs(batches=(1, 2, 5)), "missing-row"),
        (GRAPHS, graphs(tps=9999), "impossible-figure"),
        (GRAPHS, with_setting(graphs(), graph_max_tokens="all"), "unlabelled-run"),
        (
            GRAPHS,
            [({"rate": 1, "settings": {"graph_max_tokens": 0}}, result())],
            "unlabelled-run",
        ),
    ],
)
def test_a_labs_rules_for_its_sweep(step, runs, mistake):
    assert first_mistake(step, listing(runs, "steps" if step is GRAPHS else "sweep")) == mistake


def test_with_neither_kind_of_data_the_simulators_is_asked_for():
    with pytest.raises(InputError, match="steps/manifest"):
        GRAPHS.rules[0].check(work_of({}))


def curve(*rates):
    """A probe whose rates begin with these, from one row up, and then stay at 1."""

    def change(rows):
        matmuls = [row for row in rows if row["section"] == "matmul"]
        for row, rate in zip(matmuls, [*rates, *[1] * 12], strict=False):
            ms = 2 * row["size"] * row["shape"][0] * row["shape"][1] / 1e9 / rate
            row.update(rate=rate, median_ms=ms, p25_ms=ms, p75_ms=ms)
        return matmuls

    probes.edited(change)(files := probes.recording())
    return files


LOG = b"""INFO non-default args: {'max_num_seqs': 16}
INFO GPU KV cache size: 163,840 tokens
INFO Maximum concurrency for 32,768 tokens per request: 5.00x"""
CLAIMS = {
    f"{lab}:{claim.name}": claim
    for lab, found in {
        "concurrency": catalog.load("concurrency").steps,
        "moe": catalog.load("moe-decode").steps,
    }.items()
    for step in found
    for claim in step.subjects(Claim)
}
STEPS = listing(graphs(), "steps")

# fmt: off
KEYS = [
    # The TPOT rises by 0.5, 0.46 and 0.25 ms a client, and most in all at the end.
    ("concurrency:cliff", listing(clients((10, 10.5, 11.42, 12.42))),
     {"2": "right", "4": "right", "1": "lower-end", "8": "rise-for-slope"}),
    ("concurrency:cliff", listing(clients((10, 10.1, 14.1, 15))),
     {"4": "right", "2": "lower-end", "8": None}),
    ("concurrency:plateau", listing(clients(rates=(94.2, 94.7, 95.2, 100))),
     {"1": None, "2": "right", "4": "right", "8": "right"}),
    ("concurrency:plateau", listing(clients(rates=(50, 95.7, 96, 100))),
     {"2": "right", "4": None, "8": "last-for-plateau"}),
    ("concurrency:eager_cost_smallest", STEPS | probes.recording(),
     {"51.4%": "right", "52.1%": None, "33%": "wrong-base"}),
    ("concurrency:own_kv_tokens", {"own.log": LOG}, {"163840": "right", "32768": "context-for-kv"}),
    ("concurrency:own_at_once", {"own.log": LOG},
     {"16": "right", "40": "slots-ignored", "5": "worst-case-for-limit"}),
    ("moe:plateau", curve(0.1, 0.5, 1.5), {"1.00": "right", "1.5": "best-for-plateau"}),
    ("moe:knee", curve(0.785, 0.795, 0.805, 0.815, 0.9, 1.5),
     {"1": None, "2": "right", "4": "right", "8": "right", "16": None, "32": "top-for-knee"}),
]
# fmt: on


@pytest.mark.parametrize(("name", "files", "expected"), KEYS, ids=[key[0] for key in KEYS])
def test_the_key_follows_from_the_data(name, files, expected):
    key = CLAIMS[name].key(work_of(files))
    misses = {typed: key.judge(typed, 0.02) for typed in expected}
    assert {typed: miss.mistake if miss else "right" for typed, miss in misses.items()} == expected
