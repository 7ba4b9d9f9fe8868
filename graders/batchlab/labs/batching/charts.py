"""A student's own results, as their feedback page plots them."""

from batchlab.core.model import Chart
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.results import COMPARE, QUEUE
from batchlab_reference.solutions.batching.model import RATES, queue_key


def charts(attempt: Attempt) -> list[Chart]:
    found = []
    if values := attempt.handed_in_if_readable(COMPARE):
        points = tuple((name, values[f"{name}_tps"].value) for name in ("static", "continuous"))
        found.append(Chart("Throughput", "batching", "tokens a second", points))
    if values := attempt.handed_in_if_readable(QUEUE):
        for column, title, unit in (
            ("p99_wait_ms", "p99 wait against arrival rate", "ms"),
            ("avg_queue", "Mean queue against arrival rate", "requests"),
        ):
            points = tuple((str(rps), values[queue_key(column, rps)].value) for rps in RATES)
            found.append(Chart(title, "requests a second", unit, points, joined=True))
    return found
