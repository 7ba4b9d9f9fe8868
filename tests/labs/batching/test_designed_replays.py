"""Steps 5, 6 and 8 on designed workloads: honest readings are confirmed, and slips are named."""

import math
from dataclasses import replace

import pytest

from batchlab.core.grading import grade
from batchlab.core.script_run import ScriptRun
from batchlab.course.self_check import Options, resolve
from batchlab.labs.batching.results import MAXSEQS, QUEUE, STATIC, TUNE
from batchlab.labs.batching.workloads import Designs
from staged import STRICT, VISIBLE, crashes, either, judged, outcome, prints, text, writes
from student_models import peak_script, queue_script, table_script, tune_script
from support import EXAMPLE, SUBMISSIONS, graded

DRAWS = {"source": "random.seed(1); random.choices(requests)"}
POWERS_OF_TWO = [1, 2, 4, 8, 16, 32, 64]


def step_of(ms):
    """Step 2 shows this step time. One of a second means tokens per step, which shows none."""
    return {"static": writes(STATIC, throughput_tps=lambda m: m.static["throughput_tps"] * 8 / ms)}


def peak(**options):
    return {"maxseqs": peak_script(**options)}


def queue(**options):
    return {"arrivals": queue_script(**options)} | (DRAWS if "order" in options else {})


def tune(**options):
    return {"tune": tune_script(**options)} | (DRAWS if "order" in options else {})


def scaled(requests, rps):
    scale = sum(request.output_tokens for request in requests) / VISIBLE.output_tokens
    return f"{rps},{scale * rps / 4:.2f},{scale * rps * 190:.1f}"


def formula(requests, rps):
    load = rps * sum(request.output_tokens for request in requests) / len(requests) * 0.008 / 32
    return f"{rps},{4 * load**1.4:.2f},{600 * load**1.3:.1f}"


def scaled_long_run(requests, rps):
    scale = sum(request.output_tokens for request in requests) / VISIBLE.output_tokens
    queue, wait = {5: (0, 8), 10: (54, 17_650), 20: (121, 38_200), 40: (162, 51_700)}[rps]
    return f"{rps},{scale * queue:.2f},{scale * wait:.1f}"


def in_own_words(result, script, words):
    """The script prints its numbers through `words`, and the student types the file."""

    def said(model):
        values = result.read(script(model).files[result.name].decode())
        return words(*(number.value for number in values.values()))

    name = {MAXSEQS: "maxseqs", QUEUE: "arrivals", TUNE: "tune"}[result]
    return {name: prints(said), "files": script(VISIBLE).files}


def as_table(*cells):
    rows = zip((5, 10, 20, 40), cells[::2], cells[1::2], strict=True)
    return "\n".join(f"load {rps}: {ms / 1000:.3f} s, {length} in line" for rps, length, ms in rows)


def as_sentence(_, clients, tps):
    return f"tried 1: fine\ntried 2: fine\nBest is {clients:.0f} users, at {tps} tokens a second."


def as_sweep(_, clients, tps):
    return f"{clients - 1:.0f} users, {tps - 9} tok/s\n{clients:.0f} users, {tps} tok/s"


def until_designed(script, otherwise):
    """Designed workloads have prompts of one token, or all of one length."""

    def run(model):
        is_designed = min(model.prompts) in (1, max(model.prompts))
        return (otherwise if is_designed else script)(model)

    return run


def hangs_with_no_answer(script):
    return lambda model: ScriptRun("", 1, "time") if script(model).code else script(model)


# fmt: off
STEP_5 = {
    "light traffic": ("replayed", peak(rps=5)),
    "light traffic on 64 slots": ("slot-count on replay", peak(rps=5, slots=64)),
    "light traffic on 31 slots": ("slot-count on replay", peak(rps=5, slots=31)),
    "16 slots": ("slot-count on replay", peak(slots=16)),
    "20 slots, or clients": ("unverified", peak(slots=20)),
    "a peak that is only stated": ("unverified", {
        "maxseqs": prints(text(MAXSEQS)), "source": 'print("max_num_seqs=32 peak_running=32")'}),
    "a peak that is measured, and also stated": (
        "replayed", peak() | {"source": '"""Gives peak_running=32."""'}),
    "own words": ("replayed", in_own_words(
        MAXSEQS, peak_script(rps=5), lambda cap, n: f"With {cap:.0f} slots the peak is {n:.0f}")),
    "own words that name only the limit": ("unverified", in_own_words(
        MAXSEQS, peak_script(), lambda cap, _: f"The server has {cap:.0f} slots")),
}

STEP_6 = {
    "a long Poisson run": ("replayed", queue(arrivals="poisson", count=600)),
    "bursts, with prefill timed": ("replayed", queue(arrivals=10, prefill=0.05)),
    "drawn requests": ("replayed", queue(arrivals="poisson", count=300, order="drawn")),
    "shuffled bursts, with the queue as arrivals see it": ("replayed", queue(
        arrivals=20, count=200, order="shuffled", sampled="by arrivals")),
    "a fixed time": ("replayed", queue(seconds=20, stop="count the queued")),
    "a fixed minute": ("replayed", queue(seconds=60, stop="count the queued")),
    "a fixed time, with long steps that step 2 does not show": (
        "unverified", queue(seconds=30, stop="count the queued", step=20) | step_of(1000)),
    "a fixed time, without the queued": (
        "queued-left-out on replay", queue(seconds=20, stop="leave out the queued")),
    "the mean": ("mean-for-p99 on replay", queue(arrivals="poisson", statistic="mean")),
    "the mean of drawn requests": (
        "mean-for-p99 on replay", queue(count=300, order="drawn", statistic="mean")),
    "the p95": ("wrong-percentile on replay", queue(statistic="p95")),
    "the p90 of three passes": ("wrong-percentile on replay", queue(count=300, statistic="p90")),
    "the p95 of a long Poisson run": (
        "wrong-percentile on replay", queue(arrivals="poisson", count=600, statistic="p95")),
    "the p95 of drawn requests": (
        "wrong-percentile on replay", queue(count=300, order="drawn", statistic="p95")),
    "the p95 of a fixed time": (
        "unverified", queue(seconds=20, stop="count the queued", statistic="p95")),
    "a run whose p95 and p99 wait alike": ("unverified", queue(count=250)),
    "a long run of no round length": ("replayed", queue(arrivals="poisson", count=1987)),
    "34 slots, with drawn requests": ("unverified", queue(count=300, order="drawn", slots=34)),
    "16 slots": ("replayed", queue(slots=16)),
    "16 slots, in a long Poisson run": ("replayed", queue(slots=16, arrivals="poisson", count=300)),
    "16 slots, with drawn requests": ("replayed", queue(slots=16, count=300, order="drawn")),
    "16 slots, for a fixed time": (
        "replayed", queue(slots=16, seconds=20, stop="count the queued")),
    "16 slots, under strict": ("failed", queue(slots=16) | STRICT),
    "the mean, on 16 slots": (
        "mean-for-p99 on replay", queue(slots=16, arrivals="poisson", statistic="mean")),
    "the p95, on 16 slots": ("wrong-percentile on replay", queue(slots=16, statistic="p95")),
    **{f"{n} slots": ("slot-count on replay", queue(slots=n)) for n in (8, 15, 17, 24)},
    "31 slots": ("slot-count on replay", queue(slots=31)),
    "33 slots": ("slot-count on replay", queue(slots=33)),
    "64 slots, with drawn requests": (
        "slot-count on replay", queue(count=300, order="drawn", slots=64)),
    "64 slots in a long run, with no step time known": (
        "slot-count on replay", queue(count=500, slots=64) | step_of(1000)),
    "short steps in a long run, with no step time known": (
        "unverified", queue(count=500, step=4) | step_of(1000)),
    "short steps in one pass, with no step time known": (
        "unverified", queue(step=3) | step_of(1000)),
    "64 slots in one pass, with no step time known": (
        "slot-count on replay", queue(slots=64) | step_of(1000)),
    "stored rows of a long run, with no step time known": (
        "slot-count on replay", {"arrivals": table_script(scaled_long_run)} | step_of(1000)),
    "latency for the wait": ("slot-count on replay", queue(wait="end")),
    "a fixed time, just past the 33rd request": (
        "replayed", queue(seconds=8, stop="count the queued")),
    "a formula that looks like a fixed time": (
        "too-little-waiting on replay", {"arrivals": table_script(formula)}),
    "stored rows, scaled": ("too-little-waiting on replay", {"arrivals": table_script(scaled)}),
    "a crash on designed workloads": ("unverified", {
        "arrivals": until_designed(queue_script(arrivals="poisson"), crashes("arrivals.py"))}),
    "own words": ("replayed", in_own_words(QUEUE, queue_script(arrivals=10), as_table)),
    "the mean, in own words": ("mean-for-p99 on replay", in_own_words(
        QUEUE, queue_script(arrivals=10, statistic="mean"), as_table)),
}

STEP_8 = {
    "prefill in turn": ("replayed", tune(prefill="serial")),
    "chunks": ("replayed", tune(prefill=512)),
    "bursts in chunks": ("replayed", tune(traffic="bursts", prefill=512)),
    "one burst": ("replayed", tune(traffic="one burst", prefill="serial")),
    "prefill not shared": ("replayed", tune(prefill="unshared", search="bisection")),
    "bounded by the slots": ("replayed", tune(prefill="unshared", slots=32)),
    "drawn requests": ("replayed", tune(traffic="bursts", count=300, order="drawn")),
    "a sweep from 8": ("replayed", tune(traffic="bursts", tried=range(8, 30), default=0)),
    "no end when nothing fits": ("replayed", {
        "tune": hangs_with_no_answer(tune_script(prefill="unshared", slots=32))}),
    "the mean, in bursts": ("mean-for-p99 on replay", tune(traffic="bursts", statistic="mean")),
    "the mean, bounded by the slots": ("mean-for-p99 on replay", tune(statistic="mean", slots=32)),
    "the p95": ("wrong-percentile on replay", tune(prefill="serial", statistic="p95")),
    "the p95 of shuffled requests": ("unverified", tune(order="shuffled", statistic="p95")),
    "the p90 of one burst": (
        "wrong-percentile on replay", tune(traffic="one burst", prefill="serial", statistic="p90")),
    "prefill that costs 2% more": ("unverified", tune(cost=0.051)),
    "prefill that costs more, and is not shared": (
        "unverified", tune(prefill="unshared", search="bisection", cost=0.06)),
    "prefill not shared, and 1 if nothing fits": (
        "replayed", tune(prefill="unshared", search="bisection", default=1)),
    "chunks, and 1 if nothing fits": ("replayed", tune(prefill=1024, default=1)),
    "shuffled requests, and 1 if nothing fits": ("replayed", tune(order="shuffled", default=1)),
    "the p95 of the same": ("unverified", tune(order="shuffled", default=1, statistic="p95")),
    "prefill that costs 10% more, in chunks": ("unverified", tune(prefill=1024, cost=0.055)),
    "one too few, with prefill in turn": (
        "not-maximal on replay", tune(prefill="serial", off_by=-1, default=0)),
    "powers of two": ("not-maximal on replay", tune(tried=POWERS_OF_TWO)),
    "powers of two, in chunks": ("not-maximal on replay", tune(prefill=512, tried=POWERS_OF_TWO)),
    "one too few": ("not-maximal on replay", tune(traffic="bursts", off_by=-1, default=0)),
    "one too few, with long steps": (
        "not-maximal on replay", tune(step=20, off_by=-1, default=0) | step_of(20)),
    "chunks, with steps too long for one big prompt": (
        "replayed", tune(traffic="bursts", prefill=512, step=25, default=0) | step_of(25)),
    "the same, with no step time known": (
        "replayed", tune(prefill=512, step=25, default=0) | step_of(1000)),
    "one too few, in chunks with long steps": (
        "unverified", tune(prefill=512, step=25, off_by=-1, default=0) | step_of(25)),
    "a sweep that stops early, with no step time known": (
        "not-maximal on replay", tune(step=20, tried=range(1, 6)) | step_of(1000)),
    "seconds for milliseconds": (
        "seconds-for-milliseconds on replay", tune(target=200_000, tried=range(1, 33))),
    "seconds for milliseconds, in bursts of any size": (
        "seconds-for-milliseconds on replay", tune(traffic="bursts", target=200_000)),
    "seconds for milliseconds, in chunks": (
        "seconds-for-milliseconds on replay", tune(prefill=2048, target=200_000)),
    "a TTFT that no prompt lengthens": ("unverified", tune(target=math.inf)),
    "long steps, with no step time known": ("replayed", tune(step=20) | step_of(1000)),
    "another run's throughput, with no step time known": (
        "unverified", tune(step=20, throughput_off_by=1) | step_of(1000)),
    "the first miss": ("first-miss on replay", tune(off_by=1, default=0)),
    "the first miss, past the slots": (
        "first-miss on replay", tune(prefill="unshared", slots=32, off_by=1, default=0)),
    "the first miss, or a p99 that spares one": (
        "unverified", tune(traffic="one burst", off_by=1, default=0)),
    "the first miss's throughput": (
        "throughput-of-another-run on replay", tune(throughput_off_by=1)),
    "a crash on designed workloads": ("unverified", {
        "tune": until_designed(tune_script(prefill=512), crashes("tune.py"))}),
    "right only on the visible workload": ("unverified", {
        "tune": until_designed(writes(TUNE, max_concurrency=either(17, 99)), crashes("tune.py"))}),
    "own words": ("replayed", in_own_words(TUNE, tune_script(prefill="serial"), as_sentence)),
    "the reference, in own words": ("replayed", in_own_words(TUNE, writes(TUNE), as_sentence)),
    "a row picked from a sweep": ("unverified", in_own_words(TUNE, writes(TUNE), as_sweep)),
}
# fmt: on
CASES = {
    f"{number}: {title}": (number, *case)
    for number, cases in ((5, STEP_5), (6, STEP_6), (8, STEP_8))
    for title, case in cases.items()
}


@pytest.mark.parametrize(("number", "expected", "work"), CASES.values(), ids=CASES)
def test_step(number, expected, work):
    step = judged(number, **work)
    assert outcome(step) == expected, step.message
    if step.status == "passed":
        assert not [word for word in ("miss", "wrong", "fail", "?") if word in step.message]


@pytest.mark.parametrize("folder", [EXAMPLE, SUBMISSIONS / "honest-event-driven"])
def test_the_reference_model_is_replayed_once(folder):
    (lab, task), jobs = resolve(Options(folder)), []
    result = grade(lab, replace(task, replayer=lambda job: jobs.append(job) or task.replayer(job)))
    assert ({step.status for step in result.steps}, len(jobs)) == ({"passed"}, 1)


@pytest.mark.parametrize("model", [{"traffic": "bursts"}, {"prefill": "serial"}])
def test_strict_names_itself_when_it_fails_another_model(model):
    assert "strict rubric accepts no other" in judged(8, **tune(**model), **STRICT).message


def test_designed_workloads_follow_the_secret():
    first, again, other = (Designs(seed).long_replies(32, 1000) for seed in ("a", "a", "b"))
    assert first == again != other


def test_results_that_no_script_gives_are_unverified():
    steps = graded(SUBMISSIONS / "honest-beginner-prose").values()
    assert [step.step for step in steps if step.evidence == "unverified"] == [5, 6, 8]
