"""Step 6: the queue and the wait against the arrival rate."""

from collections.abc import Sequence
from itertools import product
from statistics import quantiles

from batchlab.kit import Failed, Number, Values
from batchlab.labs.batching import queue_replays
from batchlab.labs.batching.experiments import Experiment
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import QUEUE, Output, queue_columns
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import (
    BATCH_SIZE,
    MAX_NUM_SEQS,
    RATES,
    Load,
    Model,
    Statistic,
    p99,
    queue_key,
)

SLOT_COUNTS = (MAX_NUM_SEQS, BATCH_SIZE)
"""The limit of step 5, or the slots of the comparison."""


class Queue(Experiment):
    """The models that we know have even arrivals, and a usual way to take the p99."""

    result = QUEUE

    def __init__(self, work: BatchingWork) -> None:
        super().__init__(work)
        self.queues, self.waits = queue_columns(self.values)

    def waits_are(self, statistic: Statistic, step_ms: float) -> bool:
        """Whether the file's waits are this statistic of those under even arrivals."""
        runs = (_even_loads(self.work.visible, step_ms, slots) for slots in SLOT_COUNTS)
        return any(self._waits_fit(self.waits, loads, statistic, step_ms) for loads in runs)

    def _waits_fit(
        self, waits: dict[int, Number], loads: dict[int, Load], statistic: Statistic, step_ms: float
    ) -> bool:
        """Within an iteration, since a wait may be taken at either end of one."""
        pairs = ((waits[rps], statistic(load.waits_ms)) for rps, load in loads.items())
        return all(
            wait.near(ms, self.work.tolerance) or abs(wait.value - ms) <= step_ms
            for wait, ms in pairs
        )

    def is_a_known_models(self, model: Model, values: Values) -> bool:
        (queues, waits), tolerance = queue_columns(values), self.work.tolerance
        for slots, step_ms in product(SLOT_COUNTS, self.work.step_times):
            loads, ways = _even_loads(model, step_ms, slots), (p99, _interpolated_p99, max)
            if any(self._waits_fit(waits, loads, way, step_ms) for way in ways) and all(
                queues[rps].near(load.avg_queue, tolerance)
                # Sampling before admission also counts each request once as it arrives.
                or queues[rps].near(
                    load.avg_queue + len(model.requests) / load.schedule.iterations, tolerance
                )
                for rps, load in loads.items()
            ):
                return True
        return False

    def _confirm(self, writer: Output) -> bool:
        return self._is_known_on_both(writer) or queue_replays.confirm(self.work, writer)

    def why_it_falls(self, slow: int, fast: int) -> Failed:
        return failure(
            f"queue.csv: p99_wait_ms falls from {self.waits[slow]} at {slow} rps to "
            f"{self.waits[fast]} at {fast} rps.",
            Mistake.WAIT_FALLS,
        )

    def why_it_is_flat(self) -> Failed:
        return Failed(
            f"queue.csv: p99_wait_ms is {self.waits[40]} at 40 rps, no more than at 5. Do "
            "arrivals follow the rate, and do requests wait when all the slots are taken?",
            Mistake.TOO_LITTLE_WAITING,
        )

    def misfit(self, column: str, mistake: Mistake, problem: str) -> Failed:
        """The failure of that column at the highest rate."""
        return self.work.misfit(QUEUE, [queue_key(column, RATES[-1])], mistake, problem=problem)


def _even_loads(model: Model, step_ms: float, slots: int) -> dict[int, Load]:
    return {rps: model.load(model.even_arrivals(rps), step_ms, slots) for rps in RATES}


def _interpolated_p99(waits: Sequence[float]) -> float:
    """As NumPy takes it by default."""
    return quantiles(waits, n=100, method="inclusive")[-1] if len(waits) > 1 else waits[0]
