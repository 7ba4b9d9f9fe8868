"""Requests a CPU second, against sched-sim on the same requests. It needs the `bench` extra.

Each side is timed from its requests to its latency summary, by turns, and the best round counts.
The last column is the ratio for the scheduler, which serves the runs that the short cut cannot.
"""

import random
import time

from sched_sim.core.event_engine import Simulator
from sched_sim.core.request import Request as PeerRequest
from sched_sim.hardware.presets import get_hardware_profile
from sched_sim.schedulers.factory import create_scheduler

from batchlab_reference.simulator.arrivals import poisson
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import GapCounts

REQUESTS = 2000
ROUNDS = 5
SLOTS, BUDGET = 128, 2048
HARDWARE = get_hardware_profile("a100")
CASES = (
    # The name, the median prompt and output, and requests a second.
    ("chat, light load", 500, 200, 2),
    ("chat, busy", 500, 200, 7),
    ("long prompts, short replies", 2000, 25, 3),
)


def peer_scheduler():
    return create_scheduler("chunked", HARDWARE, token_budget=BUDGET, max_batch_size=SLOTS)


def like_the_peer() -> tuple[Settings, StepCost]:
    """Its memory and its step times, so that both form batches of about one size."""
    scheduler = peer_scheduler()
    model, blocks = scheduler.latency_model, scheduler.block_manager
    empty = model.compute_decode_step_time(1, 0)
    cost = StepCost(
        step_ms=1000 * empty,
        prefill_ms_per_token=1000 * (model.compute_prefill_step_time(1000) - empty) / 1000,
        context_ms_per_token=1000 * (model.compute_decode_step_time(1, 10_000) - empty) / 10_000,
    )
    return Settings(SLOTS, BUDGET, kv_tokens=blocks.total_gpu_blocks * blocks.block_size), cost


def run_ours(requests: list[Request], arrivals_ms: list[float], *watchers) -> tuple[float, int]:
    settings, cost = like_the_peer()
    start, gaps = time.process_time(), GapCounts()
    outcome = simulate(requests, arrivals_ms, settings, cost, watchers=[gaps, *watchers])
    metrics = outcome.timings.metrics(gaps.gaps_ms)
    seconds = time.process_time() - start
    assert metrics.completed == len(requests)
    return seconds, outcome.steps


def run_peer(requests: list[Request], arrivals_ms: list[float]) -> tuple[float, int]:
    simulator = Simulator(HARDWARE, peer_scheduler())
    theirs = [
        PeerRequest(request_id=str(index), arrived_at=at / 1000, **request._asdict())
        for index, (request, at) in enumerate(zip(requests, arrivals_ms, strict=True))
    ]
    start = time.process_time()
    simulator.submit_workload(theirs)
    simulator.run()
    seconds = time.process_time() - start
    assert all(request.completed_at is not None for request in theirs)
    return seconds, len(simulator.iteration_records)


def main() -> None:
    print(f"{'':28}{'requests a CPU second':^24}{'':7}{'steps simulated':^24}")
    print(
        f"{'':28}{'batchlab':>12}{'sched-sim':>12}{'ratio':>7}{'batchlab':>11}{'sched-sim':>11}",
        "scheduler",
    )
    for name, prompt, output, rate in CASES:
        draw = random.Random(0)
        requests = [
            Request(*(1 + int(n * draw.lognormvariate(0, 0.6)) for n in (prompt, output)))
            for _ in range(REQUESTS)
        ]
        times = poisson(REQUESTS, rate, seed=0)
        work = requests, times
        # Any watcher of steps keeps a run off the short cut.
        rounds = [
            (run_ours(*work), run_peer(*work), run_ours(*work, lambda step, scheduler: None))
            for _ in range(ROUNDS)
        ]
        (ours, our_steps), (peer, peer_steps), (slow, _) = map(min, zip(*rounds, strict=True))
        rates = f"{REQUESTS / ours:12,.0f}{REQUESTS / peer:12,.0f}{peer / ours:7.1f}"
        print(f"{name:28}{rates}{our_steps:12,}{peer_steps:12,}{peer / slow:10.1f}")


if __name__ == "__main__":
    main()
