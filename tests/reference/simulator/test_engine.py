import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchlab.labs.batching.results import RESULTS
from batchlab_reference.simulator import arrivals, metrics
from batchlab_reference.simulator.arrivals import ClosedLoop
from batchlab_reference.simulator.cost import Experts, StepCost
from batchlab_reference.simulator.engine import NeverFits, simulate
from batchlab_reference.simulator.requests import Prefixes, Request
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import GapCounts, Occupancy, TokenTimes
from batchlab_reference.solutions.batching.model import Model
from batchlab_reference.solutions.batching.simulated import SimulatedModel
from plain_engine import PlainEngine

# Powers of two keep the sums exact, so that both engines see the same ties.
COST = StepCost(4, 0.25, 0.5, 1 / 64, 2, 3 / 4)
PLAIN = Settings(async_scheduling=False)


def random_case(seed):
    """Small enough to be quick, and tight enough that every limit binds often."""
    draw = random.Random(seed)
    count, block_size = draw.randint(1, 24), draw.choice([1, 2, 4, 16])
    longest = draw.choice([3, 25, 60])
    requests = [Request(draw.randint(1, 50), draw.randint(1, longest)) for _ in range(count)]
    fits = math.ceil((max(map(sum, requests)) - 1) / block_size) * block_size
    engine = Settings(
        max_num_seqs=draw.choice([1, 3, 8, 64]),
        max_num_batched_tokens=draw.choice([2, 7, 32, 2048]),
        long_prefill_token_threshold=draw.choice([0, 0, 1, 9]),
        kv_tokens=draw.choice([None, fits, fits + 25, 2 * fits, 3 * fits]),
        block_size=block_size,
        prefix_caching=draw.random() < 0.7,
        async_scheduling=draw.random() < 0.5,
        max_queue=draw.choice([None, None, None, 0, 4]),
        admit_every=draw.choice([1, 1, 3, 6]),
        graph_max_tokens=draw.choice([0, 4, 512]),
        static=draw.random() < 0.2,
    )
    span = draw.choice([0, 200, 3000])
    times = [draw.randint(0, span) for _ in requests]
    sent = ClosedLoop(draw.randint(1, 10)) if draw.random() < 0.25 else times
    ids = [[draw.choice("aab") for _ in range(draw.randint(0, 8))] for _ in requests]
    return requests, sent, engine, Prefixes(ids, draw.choice([3, 8])) if seed % 2 else None


@pytest.mark.parametrize("first", range(0, 500, 250))
def test_simulator_matches_a_plain_step_by_step_engine(first):
    seen = Counter()
    for seed in range(first, first + 250):
        requests, sent, engine, prefixes = random_case(seed)
        tokens, gaps = TokenTimes(), GapCounts()
        outcome = simulate(requests, sent, engine, COST, prefixes, [tokens, gaps])
        plain = PlainEngine(requests, sent, engine, COST, *prefixes or ()).run()

        assert list(outcome.arrival_ms) == [job.arrival for job in plain.jobs], seed
        for job, reply in zip(plain.jobs, outcome.timings.replies(), strict=True):
            assert list(tokens.times_ms[job.index]) == job.times, seed
            ends = [time - job.arrival for time in job.times[:1] + job.times[-1:]]
            assert list(reply[:2] if reply else ()) == ends, seed
        assert (outcome.steps, outcome.prefill_tokens) == (plain.steps, plain.prefill_tokens)
        assert outcome.preemptions == sum(job.preemptions for job in plain.jobs)
        exact = metrics.summarize(b - a for job in plain.jobs for a, b in pairwise(job.times))
        counted = metrics.summarize_counted(gaps.gaps_ms)
        assert counted == exact or counted == pytest.approx(exact, rel=1e-3), seed

        refused = not all(outcome.timings.replies())
        seen.update(preempted=outcome.preemptions > 0, hit=outcome.cached_tokens > 0, full=refused)
    assert min(seen.values()) >= 20, "the cases no longer reach the hard parts"


@settings(max_examples=200)
@given(st.integers(min_value=1500))
def test_tokens_are_conserved_and_no_limit_is_passed(seed):
    requests, sent, engine, prefixes = random_case(seed)
    made, caches = Counter(), set()

    def watch(repeated, scheduler):
        step = repeated.step
        assert step.decodes + sum(step.chunks.values()) <= engine.max_num_batched_tokens
        others = len(scheduler.running) + len(scheduler.waiting) > 1
        longest = engine.long_prefill_token_threshold * others or math.inf
        assert all(0 < tokens <= longest for tokens in step.chunks.values())
        assert len(scheduler.running) <= engine.max_num_seqs
        assert not (step.preempted and step.admitted)
        growth = scheduler.decoding.new_blocks(repeated.steps) - scheduler.decoding.new_blocks(1)
        assert scheduler.kv.free >= growth
        if engine.max_queue is not None:
            assert sum(not job.preemptions for job in scheduler.waiting) <= engine.max_queue
        made.update(dict.fromkeys((job.index for job in scheduler.decoding.seqs), repeated.steps))
        made.update(job.index for job in step.chunks if job.computed == job.tokens)
        caches.add(scheduler.kv)

    outcome = simulate(requests, sent, engine, COST, prefixes, [watch])
    served = {i: requests[i] for i, reply in enumerate(outcome.timings.replies()) if reply}
    assert made == {index: request.output_tokens for index, request in served.items()}
    assert len(served) == len(requests) or engine.max_queue is not None
    prompts = sum(request.prompt_tokens for request in served.values())
    redone = outcome.prefill_tokens + outcome.cached_tokens - prompts
    assert redone > 0 if outcome.preemptions else redone == 0
    assert [kv.capacity - kv.free for kv in caches] == [0]


@settings(max_examples=40)
@given(
    st.lists(st.builds(Request, st.integers(1, 900), st.integers(1, 900)), min_size=1, max_size=90)
)
def test_closed_form_gives_the_simulators_values_for_the_lab(requests):
    simulated, closed = SimulatedModel(tuple(requests * 2)), Model(tuple(requests * 2))
    assert [one.expected(simulated) for one in RESULTS] == [one.expected(closed) for one in RESULTS]
    # Step 8 searches with the closed form. Here is the same closed loop, with prefill timed.
    engine = PLAIN._replace(max_num_batched_tokens=10**9)
    loop = simulate(closed.requests, ClosedLoop(7), engine, StepCost(8, 0.05)).timings
    assert [r.ttft_ms for r in loop.replies()] == pytest.approx(closed.ttfts(closed.schedule(7)))
    assert loop.metrics().output_tps == pytest.approx(closed.closed_loop_throughput(7))


def test_a_long_prompt_is_chunked_and_stalls_the_stream_beside_it():
    tokens = TokenTimes()
    engine = PLAIN._replace(max_num_batched_tokens=101)
    simulate([Request(10, 5), Request(250, 1)], [0, 1], engine, StepCost(10, 1), None, [tokens])
    assert list(tokens.times_ms[0]) == [20, 130, 240, 300, 310]
    assert list(tokens.times_ms[1]) == [300]


@pytest.mark.parametrize(("caching", "recomputed"), [(False, 9), (True, 5)])
def test_the_newest_request_is_preempted_and_recomputed(caching, recomputed):
    engine = PLAIN._replace(kv_tokens=16, block_size=4, prefix_caching=caching)
    outcome = simulate([Request(4, 8), Request(4, 8)], [0, 0], engine, StepCost(1))
    assert (outcome.preemptions, outcome.prefill_tokens) == (1, 8 + recomputed)
    assert list(outcome.last_token_ms) == [8, 11]


def test_prefix_hits_are_whole_blocks_and_leave_a_token():
    same = Prefixes([[1], [1], [1]], 512)
    requests = [Request(64, 1), Request(64, 1), Request(70, 1)]
    outcome = simulate(requests, [0, 100, 200], PLAIN, StepCost(0, 1), same)
    assert [reply.ttft_ms for reply in outcome.timings.replies()] == [64, 16, 6]


def test_async_scheduling_hears_of_an_arrival_a_step_late():
    requests = [Request(1, 9), Request(1, 1)]
    firsts = [
        simulate(requests, [0, 15], one, StepCost(10)).first_token_ms[1]
        for one in (PLAIN, Settings())
    ]
    assert firsts == [30, 40]


def test_experts_cost_grows_with_the_batch_and_levels_off():
    cost = StepCost(0, experts=Experts(total=256, active=8, ms_per_expert=1))
    engine = PLAIN._replace(max_num_seqs=999)
    steps = [simulate([Request(1, 1)] * n, [0] * n, engine, cost).end_ms for n in (1, 2, 999)]
    assert steps == pytest.approx([8, 15.75, 256])


def test_a_request_that_can_never_fit_is_an_error():
    engine = Settings(kv_tokens=47)
    assert simulate([Request(30, 3)], [0], engine, COST).steps == 3
    with pytest.raises(NeverFits, match=r"request 2 .* needs 33 tokens .* there are 32"):
        simulate([Request(1, 1), Request(30, 4)], [0, 0], engine, COST)


def test_the_work_follows_events_and_not_tokens():
    occupancy = Occupancy()
    outcome = simulate([Request(5, 5_000_000)] * 3, [0] * 3, PLAIN, COST, None, [occupancy])
    assert (outcome.steps, len(occupancy.moments)) == (5_000_000, 2)


def test_arrival_patterns():
    assert arrivals.even(3, 4) == [0, 250, 500]
    times = arrivals.poisson(4000, 20, seed=1)
    gaps = np.diff(times)
    assert times[-1] == pytest.approx(200_000)
    assert gaps.std() == pytest.approx(gaps.mean(), rel=0.1)
    assert times == arrivals.poisson(4000, 20, seed=1) != arrivals.poisson(4000, 20, seed=2)


def test_metrics_by_hand():
    replies = [metrics.Reply(100, 400, 4), metrics.Reply(300, 300, 1), metrics.Reply(200, 600, 3)]
    found = metrics.measure(replies, 2, {100: 3, 200: 2}, metrics.Objectives(300, 100))
    assert (found.output_tps, found.request_rps, found.goodput_rps) == (4, 1.5, 1)
    assert (found.tpot_ms.mean, found.itl_ms.mean, found.ttft_ms.p99) == (150, 140, 298)
    assert metrics.measure([], 0).ttft_ms.mean is None


@settings(max_examples=40)
@given(st.lists(st.integers(0, 30), min_size=1))
def test_percentiles_are_numpys(values):
    expected = pytest.approx([np.mean(values), *np.percentile(values, [50, 90, 95, 99])])
    assert list(metrics.summarize(values)) == expected
    assert list(metrics.summarize_counted(Counter(values))) == expected
