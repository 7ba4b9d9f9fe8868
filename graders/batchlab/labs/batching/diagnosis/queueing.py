"""Step 6: the queue and the wait against the arrival rate."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from statistics import fmean

from batchlab.kit import Finding, Number, Values
from batchlab.labs.batching.diagnosis import files, provenance
from batchlab.labs.batching.diagnosis.static import own_step_ms
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.results import QUEUE
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.simulator.metrics import interpolated
from batchlab_reference.solutions.batching.model import (
    RATES,
    STEP_MS,
    Load,
    Model,
    Statistic,
    p99,
    queue_key,
)

_WAITS = [queue_key("p99_wait_ms", rps) for rps in RATES]
_QUEUES = [queue_key("avg_queue", rps) for rps in RATES]
_PERCENTILES: tuple[Statistic, ...] = (p99, partial(interpolated, percent=99), max)
_POISSON_RUNS = 40


def _step_times(work: BatchingWork) -> set[float]:
    return {STEP_MS, own_step_ms(work) or STEP_MS}


def _even_loads(work: BatchingWork, model: Model) -> Iterator[tuple[float, list[Load]]]:
    for step_ms in _step_times(work):
        yield step_ms, [model.load(model.even_arrivals(rps), step_ms) for rps in RATES]


def _waits_are(
    work: BatchingWork, values: Values, loads: list[Load], statistic: Statistic, step_ms: float
) -> bool:
    """Within an iteration, since a wait may be taken at either end of one."""
    expected = [statistic(load.waits_ms) for load in loads]
    return all(
        values[key].near(ms, work.tolerance) or abs(values[key].value - ms) <= step_ms
        for key, ms in zip(_WAITS, expected, strict=True)
    )


def _confirmed(work: BatchingWork, model: Model, values: Values) -> bool:
    """Even arrivals, at the lab's step time or the student's, by a usual percentile method."""
    return any(
        any(_waits_are(work, values, loads, method, step_ms) for method in _PERCENTILES)
        and all(
            values[key].near(load.avg_queue, work.tolerance)
            # Sampling before admission also counts each request once as it arrives.
            or values[key].near(
                load.avg_queue + len(model.requests) / load.schedule.iterations, work.tolerance
            )
            for key, load in zip(_QUEUES, loads, strict=True)
        )
        for step_ms, loads in _even_loads(work, model)
    )


def _like_poisson(work: BatchingWork, model: Model, values: Values) -> bool:
    """Whether every value lies within what random arrivals give, with a margin for the tails."""
    draw = random.Random(0)

    def within(key: str, samples: list[float], floor: float) -> bool:
        margin = max((max(samples) - min(samples)) / 2, floor)
        return min(samples) - margin <= values[key].value <= max(samples) + margin

    def fits(rps: int, step_ms: float) -> bool:
        loads = [
            model.load(
                list(accumulate(draw.expovariate(rps / 1000) for _ in model.requests)), step_ms
            )
            for _ in range(_POISSON_RUNS)
        ]
        waits = [method(load.waits_ms) for load in loads for method in (p99, max)]
        return within(queue_key("p99_wait_ms", rps), waits, step_ms) and within(
            queue_key("avg_queue", rps), [load.avg_queue for load in loads], 0.1
        )

    return any(all(fits(rps, ms) for rps in RATES) for ms in _step_times(work))


def p99_waits(work: BatchingWork) -> dict[int, Number]:
    return {rps: work.handed_in(QUEUE)[key] for rps, key in zip(RATES, _WAITS, strict=True)}


def check_fits_workload(work: BatchingWork) -> None:
    values, busiest = work.handed_in(QUEUE), [_WAITS[-1]]
    if work.is_reference(QUEUE, values, work.visible):
        return
    # By Little's law the queue is the rate times the mean wait. Ten times the p99 is generous.
    queue, wait = values[_QUEUES[-1]], values[_WAITS[-1]]
    if queue.value > 1 and queue.value > 10 * RATES[-1] * wait.value / 1000:
        problem = f"is far too short for a queue of {queue}"
        raise files.misfit(work, QUEUE, busiest, Mistake.SECONDS, "", problem)
    for step_ms, loads in _even_loads(work, work.visible):
        if _waits_are(work, values, loads, fmean, step_ms) and not _waits_are(
            work, values, loads, p99, step_ms
        ):
            raise files.misfit(work, QUEUE, busiest, Mistake.MEAN_FOR_P99, "", "is no p99")
        # The waits are those of one pass over the workload, so no more than that can queue.
        everyone = len(work.visible.requests)
        if queue.value > everyone and _waits_are(work, values, loads, p99, step_ms):
            hint = "Average the queue's length over the iterations."
            problem = f"is more than all {everyone} requests"
            raise files.misfit(work, QUEUE, _QUEUES[-1:], None, hint, problem)
    files.hold_to_reference(work, QUEUE)


def check_comes_from_workload(work: BatchingWork) -> Finding:
    def replayable(model: Model, values: Values) -> bool:
        return _confirmed(work, model, values) or _like_poisson(work, model, values)

    expectation = provenance.Expectation(QUEUE, partial(_confirmed, work), replayable)
    return provenance.judge(work, expectation)
