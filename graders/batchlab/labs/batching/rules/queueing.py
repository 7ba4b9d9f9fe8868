"""Step 6: the queue and the wait against the arrival rate."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from statistics import fmean

from batchlab.core.model import Failed, Finding, Rule, Step
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake
from batchlab.labs.batching.results import QUEUE
from batchlab.labs.batching.rules import files, provenance
from batchlab.labs.batching.rules.static import own_step_ms
from batchlab.readers.pairs import Values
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


def _step_times(attempt: Attempt) -> set[float]:
    return {STEP_MS, own_step_ms(attempt) or STEP_MS}


def _even_loads(attempt: Attempt, model: Model) -> Iterator[tuple[float, list[Load]]]:
    for step_ms in _step_times(attempt):
        yield step_ms, [model.load(model.even_arrivals(rps), step_ms) for rps in RATES]


def _waits_are(
    attempt: Attempt, values: Values, loads: list[Load], statistic: Statistic, step_ms: float
) -> bool:
    """Within an iteration, since a wait may be taken at either end of one."""
    expected = [statistic(load.waits_ms) for load in loads]
    return all(
        values[key].near(ms, attempt.tolerance) or abs(values[key].value - ms) <= step_ms
        for key, ms in zip(_WAITS, expected, strict=True)
    )


def _confirmed(attempt: Attempt, model: Model, values: Values) -> bool:
    """Even arrivals, at the lab's step time or the student's, by a usual percentile method."""
    return any(
        any(_waits_are(attempt, values, loads, method, step_ms) for method in _PERCENTILES)
        and all(
            values[key].near(load.avg_queue, attempt.tolerance)
            # Sampling before admission also counts each request once as it arrives.
            or values[key].near(
                load.avg_queue + len(model.requests) / load.schedule.iterations, attempt.tolerance
            )
            for key, load in zip(_QUEUES, loads, strict=True)
        )
        for step_ms, loads in _even_loads(attempt, model)
    )


def _like_poisson(attempt: Attempt, model: Model, values: Values) -> bool:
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

    return any(all(fits(rps, ms) for rps in RATES) for ms in _step_times(attempt))


def _signs(attempt: Attempt) -> None:
    for key, number in attempt.handed_in(QUEUE).items():
        # A wait of 0 may come out a hair under, in floating point.
        if number.value < -1e-6:
            raise Failed(f"queue.csv: {key} is {number}. A queue or a wait is never negative.")


def _never_falls(attempt: Attempt) -> None:
    values = attempt.handed_in(QUEUE)
    for (slow, before), (fast, after) in pairwise(zip(RATES, _WAITS, strict=True)):
        if values[after].value < values[before].value - 1e-6:
            raise Failed(
                f"queue.csv: p99_wait_ms falls from {values[before]} at {slow} rps to "
                f"{values[after]} at {fast} rps. Serve the same requests at every rate, with "
                "1000 / rps ms between arrivals."
            )


def _ends_higher(attempt: Attempt) -> None:
    first, last = (attempt.handed_in(QUEUE)[key] for key in (_WAITS[0], _WAITS[-1]))
    if last.value <= first.value + 1e-6:
        raise Failed(
            f"queue.csv: p99_wait_ms is {last} at {RATES[-1]} rps, no more than at {RATES[0]}. "
            "Do arrivals follow the rate, and do requests wait when all 32 slots are taken?"
        )


def _fits_workload(attempt: Attempt) -> None:
    values, busiest = attempt.handed_in(QUEUE), [_WAITS[-1]]
    if attempt.is_reference(QUEUE, values, attempt.visible):
        return
    # By Little's law the queue is the rate times the mean wait. Ten times the p99 is generous.
    queue, wait = values[_QUEUES[-1]], values[_WAITS[-1]]
    if queue.value > 1 and queue.value > 10 * RATES[-1] * wait.value / 1000:
        problem = f"is far too short for a queue of {queue}"
        raise files.misfit(attempt, QUEUE, busiest, Mistake.SECONDS, "", problem)
    for step_ms, loads in _even_loads(attempt, attempt.visible):
        if _waits_are(attempt, values, loads, fmean, step_ms) and not _waits_are(
            attempt, values, loads, p99, step_ms
        ):
            raise files.misfit(attempt, QUEUE, busiest, Mistake.MEAN_FOR_P99, "", "is no p99")
        # The waits are those of one pass over the workload, so no more than that can queue.
        everyone = len(attempt.visible.requests)
        if queue.value > everyone and _waits_are(attempt, values, loads, p99, step_ms):
            hint = "Average the queue's length over the iterations."
            problem = f"is more than all {everyone} requests"
            raise files.misfit(attempt, QUEUE, _QUEUES[-1:], None, hint, problem)
    files.hold_to_reference(attempt, QUEUE)


def _comes_from_workload(attempt: Attempt) -> Finding:
    def replayable(model: Model, values: Values) -> bool:
        return _confirmed(attempt, model, values) or _like_poisson(attempt, model, values)

    standing = provenance.Standing(QUEUE, partial(_confirmed, attempt), replayable)
    return provenance.judge(attempt, standing)


STEP_6 = Step(
    6,
    "Queueing against the arrival rate",
    (
        files.readable(QUEUE),
        Rule("no queue or wait is negative", _signs),
        Rule("p99 wait never falls as the rate rises", _never_falls),
        Rule("p99 wait ends above its start", _ends_higher),
        Rule("queue.csv fits the workload", _fits_workload),
        Rule("queue.csv comes from the workload", _comes_from_workload),
    ),
)
