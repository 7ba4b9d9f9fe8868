"""Steps 5 to 8 of batching: the verdict, the evidence and the named mistake, case by case."""

import random
from functools import partial
from itertools import accumulate, count

import pytest

from batchlab.core.script_run import ScriptRun
from batchlab.labs.batching.results import COMPARE, COST, MAXSEQS, QUEUE, STATIC, TUNE
from batchlab_reference.simulator.metrics import interpolated
from batchlab_reference.solutions.batching.model import RATES, p99, queue_key
from staged import STRICT, crashes, either, judged, outcome, prints, text, typed, writes

KNOWN = "unverified, though a model that we know gives the numbers"
NO_STEP_2 = {"static": writes(STATIC, slot_util=0.5)}
NO_STEP_3 = {"continuous": crashes("continuous.py")}
CONSTANT_STEP_3 = {"continuous": prints(text(COMPARE))}
WAIT, LENGTH = queue_key("p99_wait_ms", 40), queue_key("avg_queue", 40)


def step_time(ms):
    """What static.py gives, from which the later steps learn the student's step time."""
    scale = 8 / ms
    return {"static": writes(STATIC, throughput_tps=lambda m: scale * m.static["throughput_tps"])}


def peak(running, cap=32):
    return writes(MAXSEQS, max_num_seqs=cap, peak_running=running)


def poisson(model, rps):
    draw = random.Random(1)
    return list(accumulate(draw.expovariate(rps / 1000) for _ in model.requests))


def queue(step_ms=8, wait=p99, length=lambda load: load.avg_queue, arrivals=None):
    def load(model, rps):
        return model.load(arrivals(model, rps) if arrivals else model.even_arrivals(rps), step_ms)

    cells = {}
    for rps in RATES:
        cells[queue_key("avg_queue", rps)] = lambda m, rps=rps: length(load(m, rps))
        cells[queue_key("p99_wait_ms", rps)] = lambda m, rps=rps: wait(load(m, rps).waits_ms)
    return cells


def by_hand(result, **changes):
    """A file that no script writes."""
    return typed(result, **changes) | dict.fromkeys(("maxseqs", "arrivals", "tune"))


def waits(*values):
    return {queue_key("p99_wait_ms", rps): ms for rps, ms in zip(RATES, values, strict=True)}


def arrivals(**changes):
    return {"arrivals": writes(QUEUE, **changes)}


def drifting(key, start):
    """A script whose result is another on every run."""
    runs = count(start)
    return arrivals(**{key: lambda model: model.queue[key] + next(runs)})


def cost(prefill, decode):
    return typed(COST, total_prefill_ms=prefill, total_decode_ms=decode)


def totals(scale=1, digits=2):
    keys = ("total_prefill_ms", "total_decode_ms")
    return {"cost": prints(lambda m: ", ".join(f"{m.cost[k] * scale:.{digits}f}" for k in keys))}


def first_token_free(model):
    return 8.0 * (model.output_tokens - 100)


def tuned(clients, throughput):
    return by_hand(TUNE, max_concurrency=clients, throughput_at_target=throughput)


def tune(clients, throughput):
    return {"tune": writes(TUNE, max_concurrency=clients, throughput_at_target=throughput)}


# fmt: off
STEP_5 = {
    "no script": (KNOWN, by_hand(MAXSEQS)),
    "no script, under strict": ("failed on replay", by_hand(MAXSEQS) | STRICT),
    "no script and no step 3, under strict": ("blocked", by_hand(MAXSEQS) | NO_STEP_3 | STRICT),
    "a peak of 0": ("failed", by_hand(MAXSEQS, peak_running=0)),
    "a peak of 1": ("unverified", by_hand(MAXSEQS, peak_running=1)),
    "a peak of 31": ("slot-count on replay", {"maxseqs": peak(31)}),
    "a peak of 31, under strict": ("failed", {"maxseqs": peak(31)} | STRICT),
    "a peak of 33": ("slot-count", by_hand(MAXSEQS, peak_running=33)),
    "a peak of 100": ("slot-count", by_hand(MAXSEQS, peak_running=100)),
    "33 on the hidden workload": ("slot-count on replay", {"maxseqs": peak(either(32, 33))}),
    "31 on the hidden workload": ("slot-count on replay", {"maxseqs": peak(either(32, 31))}),
    "31 on the hidden workload, under strict": (
        "failed on replay", {"maxseqs": peak(either(32, 31))} | STRICT | NO_STEP_3),
    "31 on the visible workload only": ("replayed", {"maxseqs": peak(either(31, 32))}),
    "a script that gives 31 for a right file": (
        KNOWN, {"maxseqs": peak(31)} | typed(MAXSEQS)),
    "a stale script beside the right one": ("replayed", {"old": peak(33)} | typed(MAXSEQS)),
    "a stale file written beside the right print": (
        "replayed", {"old": peak(33), "maxseqs": prints(text(MAXSEQS))} | typed(MAXSEQS)),
    "a script for another cap": (KNOWN, {"maxseqs": peak(64, 64)} | typed(MAXSEQS)),
    "printed, with step 3 lost": ("replayed", {"maxseqs": prints(text(MAXSEQS))} | NO_STEP_3),
    "printed by a script of constants": ("blocked", {
        "maxseqs": None, "continuous": prints(f"{text(COMPARE)}\n{text(MAXSEQS)}")}),
    "written beside a script of constants": ("replayed", CONSTANT_STEP_3),
    "printed by continuous.py, which is otherwise wrong": ("replayed", {
        "maxseqs": None, "continuous": prints(lambda m: "\n".join([
            text(COMPARE, m, continuous_tps=1.2 * m.compare["continuous_tps"]), text(MAXSEQS)]))}),
    "written, with continuous.py missing": ("replayed", {"continuous": None}),
    "a lent file, shown again": (
        KNOWN, {"maxseqs": prints(text(MAXSEQS), borrowed=True)}),
    "a lent file, written anew": (
        "replayed", {"maxseqs": lambda m: writes(MAXSEQS)(m)._replace(borrowed=True)}),
    "a lent file, and another peak printed": ("slot-count on replay", {
        "maxseqs": prints(text(MAXSEQS, peak_running=33), borrowed=True)}),
}

STEP_6 = {
    "no script": (KNOWN, by_hand(QUEUE)),
    "the student's step time": (KNOWN, by_hand(QUEUE, **queue(20)) | step_time(20)),
    "the lab's step time, after another": (KNOWN, by_hand(QUEUE) | step_time(20)),
    "with static.txt empty": (KNOWN, {"arrivals": None, "files": {"static.txt": ""}}),
    "an unknown step time": ("unverified", by_hand(QUEUE, **queue(9))),
    "the longest wait": (KNOWN, by_hand(QUEUE, **queue(wait=max))),
    "the longest wait, under strict": ("failed", arrivals(**queue(wait=max)) | STRICT),
    "an interpolated p99": (
        "replayed", arrivals(**queue(wait=partial(interpolated, percent=99)))),
    "waits to the end of the iteration": (
        KNOWN, by_hand(QUEUE, **waits(8, 1756, 5492, 7542))),
    "waits to three digits": (KNOWN, by_hand(QUEUE, **waits(7, 1750, 5450, 7500))),
    "a wait over an iteration off": ("unverified", by_hand(QUEUE, **waits(9, 1748, 5484, 7534))),
    "one queue off": ("unverified", by_hand(QUEUE, **{LENGTH: 11.0})),
    "sampled before admission": (KNOWN, by_hand(QUEUE, **queue(
        length=lambda load: load.avg_queue + 100 / load.schedule.iterations))),
    "a hair under 0": (KNOWN, by_hand(QUEUE, **waits("-1e-9", 1748, 5484, 7534))),
    "a little under 0": ("failed", by_hand(QUEUE, **waits(-0.01, 1748, 5484, 7534))),
    "a slight fall": ("wait-falls", by_hand(QUEUE, **waits(0, 1748, 7534.01, 7534))),
    "a fall within an iteration": ("unverified", by_hand(QUEUE, **waits(8, 7.9, 900, 2000))),
    "a fall just beyond one": ("wait-falls", by_hand(QUEUE, **waits(8.1, 7.9, 900, 2000))),
    "Poisson arrivals at steps so short that nobody queues at 10 rps": (
        "replayed", arrivals(**queue(3, arrivals=poisson)) | step_time(3)),
    "a rise at the first rate only": ("unverified", by_hand(QUEUE, **waits(0, 900, 900, 900))),
    "a rise at the last rate only": ("unverified", by_hand(QUEUE, **waits(900, 900, 900, 900.01))),
    "too short a wait for its queue": (
        "seconds-for-milliseconds", by_hand(QUEUE, **waits(0, 1, 2, 3), **{LENGTH: 1.3})),
    "just long enough for its queue": (
        "unverified", by_hand(QUEUE, **waits(0, 1, 2, 4), **{LENGTH: 1.5})),
    "a queue too short to tell": (
        "unverified", by_hand(QUEUE, **waits(0, 0, 0, 1), **{LENGTH: 1.0})),
    "all the requests queue": ("unverified", by_hand(QUEUE, **{LENGTH: 100})),
    "Poisson arrivals": ("replayed", arrivals(**queue(arrivals=poisson))),
    "Poisson arrivals at the student's step time": (
        "replayed", arrivals(**queue(20, arrivals=poisson)) | step_time(20)),
    "wrong on the hidden workload": ("unverified", arrivals(**{WAIT: either(7534, 20000)})),
    "constants": ("constants on replay", {"arrivals": prints(text(QUEUE))}),
    "constants beside a script that follows its input": (
        "replayed", arrivals(**queue(wait=max)) | {"notes": prints(text(QUEUE))}),
    "right, beside a script of constants": ("replayed", {"notes": prints(text(QUEUE))}),
    "right in continuous.py, whose speedup is a constant": ("replayed", {
        "arrivals": None, "continuous": prints(lambda m: f"{text(COMPARE)}\n{text(QUEUE, m)}")}),
    "unseeded, and within chance": ("unverified", {
        "files": {"queue.csv": text(QUEUE, **{WAIT: 8500}), "draws.py": "import random"}}),
    "unseeded, and beyond chance": ("stale-or-other-variant on replay", typed(
        QUEUE, **{WAIT: 9500}) | {"source": "import random"}),
    "seeded": ("stale-or-other-variant on replay", typed(QUEUE, **{WAIT: 8500}) | {
        "source": "import random\nrandom.seed(1)"}),
    "other numbers on each run": (
        "unverified", typed(QUEUE, **{WAIT: 8500}) | drifting(WAIT, 1)),
    "a crash on the visible workload": ("unverified", typed(QUEUE, **{WAIT: 8500}) | {
        "arrivals": either(crashes("arrivals.py"), writes(QUEUE))}),
}

STEP_7 = {
    "the first token is free": (
        "replayed", {"cost": writes(COST, total_decode_ms=first_token_free)}),
    "the first token is free, nearly 1% off": ("replayed", cost(1114.45, 420000)),
    "the same, under strict": ("stale-or-other-variant", cost(1114.45, 420000) | STRICT),
    "the two costs swapped": ("prefill-decode-swapped", cost(178312, 2656.15)),
    "the two columns swapped": ("prefill-decode-swapped", cost(2656.15, 178312)),
    "prompts decoded too": ("prompts-counted", cost(1114.45, 603296)),
    "microseconds": ("seconds-for-milliseconds", cost(1114450, 424984000)),
    "prefill in seconds": ("seconds-for-milliseconds", cost(1.114, 424984)),
    "decode in seconds": ("seconds-for-milliseconds", cost(1114.45, 424.984)),
    "prefill mistyped": ("stale-or-other-variant", cost(1411.45, 424984)),
    "decode mistyped": ("stale-or-other-variant", cost(1114.45, 442984)),
    "a total that the script gives too": (
        "failed", {"cost": writes(COST, total_prefill_ms=lambda m: 2 * m.prefill_ms)}),
    "a share as a percentage": ("percentage", typed(COST, decode_share=99.74)),
    "a share of 0": ("prefill-decode-swapped", typed(COST, decode_share=0)),
    "milliseconds in prose": ("replayed", totals()),
    "seconds in prose": ("replayed", totals(0.001)),
    "seconds in prose, too rough to tell": ("failed on replay", totals(0.001, 0)),
    "seconds under the lab's labels": ("seconds-for-milliseconds on replay", typed(COST) | {
        "cost": writes(COST, total_prefill_ms=lambda m: m.prefill_ms / 1000)}),
    "a wrong share in the script": (
        "unverified", typed(COST) | {"cost": writes(COST, decode_share=0.5)}),
    "a wrong share in the script, under strict": (
        "failed on replay", typed(COST) | {"cost": writes(COST, decode_share=0.5)} | STRICT),
}

STEP_8 = {
    "a target in seconds": ("seconds-for-milliseconds", by_hand(TUNE, target_ttft_ms=0.2)),
    "another target": ("failed", by_hand(TUNE, target_ttft_ms=200.01)),
    "no clients": ("not-maximal", tuned(0, 0)),
    "one client": ("not-maximal", tuned(1, 124.0)),
    "8 clients": ("not-maximal", tuned(8, 700.0)),
    "9 clients, from unlucky bursts": ("unverified", tuned(9, 700.0)),
    "9 clients, by the reference": ("not-maximal", tuned(9, lambda m: m.closed_loop_throughput(9))),
    "12 clients, by the reference": (
        "not-maximal", tuned(12, lambda m: m.closed_loop_throughput(12))),
    "13 clients, by the reference": (
        "unverified", tuned(13, lambda m: m.closed_loop_throughput(13))),
    "one under the closed loop's answer": (
        "not-maximal", tuned(16, lambda m: m.closed_loop_throughput(16))),
    "one over it, as prefill in turn gives": (
        "unverified", tuned(18, lambda m: m.closed_loop_throughput(18))),
    "20 clients": ("misses-target", tuned(20, 1500.0)),
    "29 clients": ("misses-target", tuned(29, 1500.0)),
    "33 clients": ("unverified", tuned(33, 1500.0)),
    "34 clients": ("misses-target", tuned(34, 1500.0)),
    "37 clients": ("misses-target", tuned(37, 1500.0)),
    "38 clients, near the mean's answer": ("mean-for-p99", tuned(38, 1500.0)),
    "40 clients, at another step time": ("mean-for-p99", tuned(40, 900.0) | step_time(20)),
    "41 clients": ("misses-target", tuned(41, 1500.0)),
    "prefill left out of the throughput": (KNOWN, tuned(17, 1445.8)),
    "bursts": (KNOWN, tuned(14, 505.3)),
    "bursts, under strict": ("not-maximal", tuned(14, 505.3) | STRICT),
    "one burst": (KNOWN, tuned(17, 632.5)),
    "an open loop": (KNOWN, tuned(24, 1501.3)),
    "the student's step time": (KNOWN, tuned(16, 552.0) | step_time(20)),
    "tokens a step": (KNOWN, tuned(17, 11.57) | step_time(1000)),
    "with static.txt empty": (KNOWN, {"tune": None, "files": {
        "static.txt": "", "tune.txt": text(TUNE, throughput_at_target=1445.8)}}),
    "under a token a second": ("unverified", tuned(17, 0.5)),
    "prompts counted": ("prompts-counted", tuned(17, 1991.95)),
    "near what counting prompts gives": ("unverified", tuned(17, 1995.0)),
    "a thousand times": ("seconds-for-milliseconds", tuned(17, 1403200.6)),
    "a thousandth": ("seconds-for-milliseconds", tuned(17, 1.4032)),
    "a token a client a step, rounded up": ("unverified", tuned(17, 2130.0)),
    "more than that": ("throughput-too-high", tuned(17, 2150.0)),
    "more than that, with step 2 lost": ("throughput-too-high", tuned(17, 2150.0) | NO_STEP_2),
    "too much for the student's step time": (
        "throughput-too-high", tuned(17, 1000.0) | step_time(20)),
    "the same, but near the lab's": ("unverified", tuned(17, 1360.0) | step_time(20)),
    "the same, but a script gives it": (
        "unverified", tune(17, either(1000.0, 900.0)) | step_time(20)),
    "the same, with step 2 lost": ("unverified", tuned(17, 1000.0) | {
        "static": writes(STATIC, throughput_tps=234.27, slot_util=0.5)}),
    "another throughput, under strict": ("failed", tune(17, either(1445.8, 579.9)) | STRICT),
    "no clients on the hidden workload": (
        "not-maximal on replay", tune(either(17, 0), either(1403.2, 0))),
}
# fmt: on
CASES = {
    f"{number}: {title}": (number, *case)
    for number, cases in enumerate((STEP_5, STEP_6, STEP_7, STEP_8), start=5)
    for title, case in cases.items()
}


@pytest.mark.parametrize(("number", "expected", "work"), CASES.values(), ids=CASES)
def test_step(number, expected, work):
    step = judged(number, **work)
    is_known = outcome(step) == "unverified" and "a model that we know" in step.message
    assert (KNOWN if is_known else outcome(step)) == expected, step.message


def test_our_failure_in_step_3_is_no_verdict_on_a_file_that_rests_on_it():
    # No real replay gives None for what a script printed, so reading this one's is our fault.
    unreadable = ScriptRun("", 0, stdout=None)
    step = judged(6, **by_hand(QUEUE), continuous=lambda _: unreadable)
    assert (step.status, step.evidence, step.points) == ("error", "unverified", 0)
