"""When each request of a run, real or simulated, arrived and was answered."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from batchlab_reference.simulator.metrics import Metrics, Objectives, Reply, measure
from batchlab_reference.simulator.requests import Request


class Timings(NamedTuple):
    """The times share one clock. What never happened is NaN."""

    requests: Sequence[Request]
    arrival_ms: Sequence[float]
    first_token_ms: Sequence[float]
    last_token_ms: Sequence[float]

    def replies(self) -> Iterator[Reply | None]:
        """In input order, with None for a request that was refused or left unfinished."""
        for request, arrival, first, last in zip(*self, strict=True):
            reply = Reply(first - arrival, last - arrival, request.output_tokens)
            yield None if math.isnan(first + last) else reply

    def most_decoding(self) -> int:
        """The most requests that were between their first token and their last at one time."""
        spans = zip(self.first_token_ms, self.last_token_ms, strict=True)
        changes = [one for a, b in spans if a < b for one in ((a, 1), (b, -1))]
        return max(accumulate(change for _, change in sorted(changes)), default=0)

    def metrics(
        self, gaps_ms: Mapping[float, int] | None = None, objectives: Objectives | None = None
    ) -> Metrics:
        start = min(self.arrival_ms)
        end = max((last for last in self.last_token_ms if not math.isnan(last)), default=start)
        replies = [reply for reply in self.replies() if reply]
        return measure(replies, (end - start) / 1000, gaps_ms, objectives)
