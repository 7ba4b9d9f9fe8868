"""The engine that is driven a step at a time gives what `simulate` does."""

import asyncio
import random
from collections import Counter

import pytest

from batchlab_reference.server.live import LiveEngine
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.requests import Prefixes, Request
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import TokenTimes
from support import ALL_VARIANTS
from virtual_server import in_virtual_time, now_ms

COST = StepCost(4, 0.25, 0.5, 1 / 64, 2, 3 / 4)
SEEDS = range(400 if ALL_VARIANTS else 40)


def random_case(seed):
    """Tight enough that every limit binds often. Prompts often begin alike."""
    draw = random.Random(seed)
    prompts = [
        [draw.choice("aab")] * draw.randint(0, 30) + [number] * draw.randint(1, 20)
        for number in range(draw.randint(1, 20))
    ]
    settings = Settings(
        max_num_seqs=draw.choice([1, 3, 64]),
        max_num_batched_tokens=draw.choice([7, 32, 2048]),
        long_prefill_token_threshold=draw.choice([0, 0, 9]),
        kv_tokens=draw.choice([None, 96, 160]),
        block_size=draw.choice([1, 4, 16]),
        prefix_caching=draw.random() < 0.7,
        async_scheduling=draw.random() < 0.5,
        max_queue=draw.choice([None, None, 0, 4]),
        admit_every=draw.choice([1, 1, 3]),
        graph_max_tokens=draw.choice([4, 512]),
        static=draw.random() < 0.2,
    )
    span = draw.choice([100, 2000])
    sent = [(one, draw.randint(1, 40), draw.uniform(0, span)) for one in prompts]
    return settings, sent


async def token_times(engine, prompt, output_tokens, arrival_ms, leaves_after_ms=None):
    await asyncio.sleep((arrival_ms - now_ms()) / 1000)
    generation, times = engine.submit(prompt, output_tokens, now_ms()), []
    generation.on_token = lambda: times.append(now_ms())
    if leaves_after_ms is None:
        await generation.ended.wait()
    else:
        await asyncio.sleep(leaves_after_ms / 1000)
    engine.abandon(generation)
    return times


@in_virtual_time
async def serve(settings, sent):
    engine = LiveEngine(settings, COST)
    times = await asyncio.gather(*(token_times(engine, *one) for one in sent))
    await asyncio.sleep(1)
    return engine, times


def test_every_token_comes_when_the_simulator_says():
    seen = Counter()
    for seed in SEEDS:
        settings, sent = random_case(seed)
        prompts, outputs, arrivals = zip(*sent, strict=True)
        requests, tokens = list(map(Request, map(len, prompts), outputs)), TokenTimes()
        outcome = simulate(requests, arrivals, settings, COST, Prefixes(prompts, 1), [tokens])
        for index, times in enumerate(serve(settings, sent)[1]):
            assert times == pytest.approx(list(tokens.times_ms[index])), seed
            seen["refused"] += not times
        seen.update(preempted=outcome.preemptions, cached=outcome.cached_tokens)
    assert min(seen.values()) > 5


def test_those_who_leave_at_any_moment_hold_nothing_and_stop_nobody():
    for seed in SEEDS:
        (settings, sent), draw = random_case(seed), random.Random(seed)
        sent = [(*one, draw.choice([None, 0, draw.uniform(0, 300)])) for one in sent]
        engine, times = serve(settings._replace(max_queue=None), sent)
        scheduler = engine.scheduler
        assert [*engine.open, *scheduler.running, *scheduler.waiting] == [], seed
        assert scheduler.kv.free == scheduler.kv.capacity, seed
        for (_, output_tokens, _, leaves), own in zip(sent, times, strict=True):
            assert leaves is not None or len(own) == output_tokens, seed
