import math
import random
from collections import defaultdict

import pytest

from batchlab_reference.simulator import stepping
from batchlab_reference.simulator.arrivals import ClosedLoop
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.scheduler import PolicyScheduler
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import Occupancy, TokenTimes
from engine_cases import COST, random_case

TWO = Settings(async_scheduling=False, data_parallel_size=2)


class StepByStep(PolicyScheduler):
    def repeats(self, step):
        return 1


def token_times(requests, sent, engine, prefixes=None):
    tokens = TokenTimes()
    outcome = simulate(requests, sent, engine, COST, prefixes, [tokens])
    return tokens.times_ms, outcome.arrival_ms, outcome.steps, outcome.preemptions


def test_one_rank_behind_the_router_is_one_engine():
    for seed in range(60):
        requests, sent, engine, prefixes = random_case(seed)
        routed = engine._replace(max_num_queued_reqs=len(requests))
        expected = token_times(requests, sent, engine, prefixes)
        assert token_times(requests, sent, routed, prefixes) == expected, seed


def test_steps_taken_at_once_are_those_taken_one_by_one(monkeypatch):
    for seed in range(100):
        (requests, sent, engine, prefixes), draw = random_case(seed), random.Random(-seed)
        ranks = draw.choice([1, 2, 3])
        engine = engine._replace(
            data_parallel_size=ranks,
            enable_expert_parallel=draw.random() < 0.6,
            max_num_queued_reqs=draw.choice([None, 6]),
            prefill_schedule_interval=draw.choice([1, 3]),
            # The router reads a rank's memory as it was when a run of steps began.
            kv_tokens=engine.kv_tokens if ranks == 1 else None,
        )
        case = requests, sent, engine, prefixes
        at_once = token_times(*case)
        with monkeypatch.context() as patch:
            patch.setattr(stepping, "scheduler_for", StepByStep)
            assert token_times(*case) == at_once, seed


def test_ranks_that_share_nothing_each_serve_their_requests_as_if_alone():
    draw, engine = random.Random(0), Settings(max_num_seqs=4, kv_tokens=320)
    requests = [Request(draw.randint(1, 90), draw.randint(1, 90)) for _ in range(60)]
    times, shares = sorted(draw.randint(0, 3000) for _ in requests), defaultdict(set)

    def watch(repeated, scheduler):
        shares[scheduler].update(seq.index for seq in repeated.step.admitted)

    outcome = simulate(requests, times, engine._replace(data_parallel_size=3), COST, None, [watch])
    assert len(shares) == 3
    assert outcome.preemptions
    for share in map(sorted, shares.values()):
        alone = simulate([requests[i] for i in share], [times[i] for i in share], engine, COST)
        assert list(alone.last_token_ms) == [outcome.last_token_ms[i] for i in share]


@pytest.mark.parametrize(("together", "ends"), [(False, [110, 22]), (True, [110, 121])])
def test_ranks_that_share_experts_wait_for_the_slowest(together, ends):
    engine = TWO._replace(enable_expert_parallel=together)
    outcome = simulate([Request(100, 1), Request(1, 2)], [0, 0], engine, StepCost(10, 1, 1))
    assert list(outcome.last_token_ms) == ends


def test_a_request_goes_to_the_rank_with_the_fewest():
    requests, engine = [Request(1, 99), *[Request(1, 1)] * 3], TWO._replace(max_num_seqs=1)
    outcome = simulate(requests, [0, 0, 10, 20], engine, StepCost(1))
    assert list(outcome.last_token_ms) == [99, 1, 11, 21]


def test_a_rank_whose_memory_is_full_and_has_a_queue_is_avoided():
    sizes = [(90, 9), (1, 50), (20, 1), (1, 50), (1, 1)]
    engine = TWO._replace(kv_tokens=100, block_size=1)
    outcome = simulate([Request(*size) for size in sizes], [0, 0, 0, 0, 2], engine, StepCost(1))
    assert outcome.last_token_ms[4] == 3


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_limit_counts_running_requests_on_every_rank(ranks):
    engine = TWO._replace(data_parallel_size=ranks, max_num_queued_reqs=2)
    outcome = simulate([Request(1, 5)] * 4, [0, 1, 4.5, 5], engine, StepCost(1))
    assert [math.isnan(last) for last in outcome.last_token_ms] == [False, False, True, False]


def test_a_closed_loop_within_the_limit_is_never_refused():
    engine = Settings(data_parallel_size=2, max_num_queued_reqs=3)
    assert all(simulate([Request(9, 4)] * 12, ClosedLoop(3), engine, COST).timings.replies())


def test_the_counts_and_the_plot_are_of_all_ranks():
    occupancy, engine = Occupancy(), TWO._replace(max_num_seqs=3)
    outcome = simulate([Request(1, 5)] * 8, [0] * 8, engine, COST, None, [occupancy])
    assert (outcome.peak_running, outcome.peak_waiting) == (6, 2)
    assert max(moment.decoding for moment in occupancy.moments) == 6
