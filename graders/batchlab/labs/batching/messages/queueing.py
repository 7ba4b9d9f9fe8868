"""Step 6: the queue and the wait against the arrival rate."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from batchlab.kit import Failed, Finding, Number, Values
from batchlab.labs.batching.messages import files, provenance
from batchlab.labs.batching.messages.queue_replays import QueueReplays
from batchlab.labs.batching.messages.static import own_step_ms
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import QUEUE, Output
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


def p99_waits(work: BatchingWork) -> dict[int, Number]:
    return {rps: work.handed_in(QUEUE)[key] for rps, key in zip(RATES, _WAITS, strict=True)}


def why_it_falls(work: BatchingWork, slow: int, fast: int) -> Failed:
    waits = p99_waits(work)
    return failure(
        f"queue.csv: p99_wait_ms falls from {waits[slow]} at {slow} rps to {waits[fast]} at "
        f"{fast} rps.",
        Mistake.WAIT_FALLS,
    )


def why_it_is_flat(work: BatchingWork) -> Failed:
    return Failed(
        f"queue.csv: p99_wait_ms is {p99_waits(work)[RATES[-1]]} at 40 rps, no more than at 5. Do "
        "arrivals follow the rate, and do requests wait when all 32 slots are taken?",
        Mistake.TOO_LITTLE_WAITING,
    )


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
            problem = f"is more than all {everyone} requests"
            raise files.misfit(work, QUEUE, _QUEUES[-1:], Mistake.QUEUE_AVERAGE, "", problem)
    files.hold_to_reference(work, QUEUE)


def check_comes_from_workload(work: BatchingWork) -> Finding:
    confirmed = partial(_confirmed, work)

    def examine(writer: Output) -> bool:
        on_both = provenance.confirmed_on_both(work, confirmed, writer)
        return on_both or QueueReplays(work, writer).confirm()

    return provenance.judge(work, provenance.Expectation(QUEUE, confirmed, examine))
