"""The case: a server's limits, and which of them binds."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

PLATEAU_SHARE = 0.95


class ConcurrencyCase(NamedTuple):
    seed: int
    running_limit: int
    running_limit_from: str
    """script or server, as for `kv_tokens_from`."""
    kv_tokens: int
    kv_tokens_from: str
    context_tokens: int
    queue_limit: int
    graph_limit: int
    memory_fraction: float
    graph_batches: int
    eager_batches: int
    request_tokens: int
    """The length that the questions are about."""
    burst: int
    clean_runs: int

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "ConcurrencyCase":
        case = cls._make(values[name] for name in cls._fields)
        if not case.request_tokens <= case.context_tokens <= case.kv_tokens:
            raise ValueError("request_tokens must fit in context_tokens, and that in kv_tokens.")
        if case.kv_tokens // case.request_tokens == case.running_limit:
            raise ValueError("at this request_tokens both limits bind. Choose another.")
        if case.graph_limit >= case.running_limit:
            raise ValueError("graph_limit must be below running_limit, or no batch runs eagerly.")
        return case

    def at_once(self, request_tokens: int) -> int:
        return at_once(request_tokens, self.kv_tokens, self.running_limit)

    @property
    def binds(self) -> str:
        return "running" if self.at_once(self.request_tokens) == self.running_limit else "kv"

    @property
    def longest_at_full_concurrency(self) -> int:
        return min(self.kv_tokens // self.running_limit, self.context_tokens)

    @property
    def graph_share(self) -> float:
        return self.graph_batches / (self.graph_batches + self.eager_batches)

    @property
    def refused(self) -> int:
        """Of a burst of short requests, on a server that has a queue limit."""
        return max(self.burst - self.running_limit - self.queue_limit, 0)

    @property
    def highest_failure_rate(self) -> float:
        """At which every run would still be clean one time in twenty."""
        return float(1 - 0.05 ** (1 / self.clean_runs))


def at_once(request_tokens: int, kv_tokens: int, running_limit: int | None) -> int:
    fit = kv_tokens // request_tokens
    return min(fit, running_limit or fit)


def rises(figures: Mapping[int, float]) -> dict[int, float]:
    """From each concurrency to the next, for each added client, under the higher one."""
    return {
        high: (after - before) / (high - low)
        for (low, before), (high, after) in pairwise(sorted(figures.items()))
    }


def plateau(throughputs: Mapping[int, float], share: float = PLATEAU_SHARE) -> int:
    """The lowest concurrency that comes this close to the best."""
    best = max(throughputs.values())
    return min(clients for clients, rate in throughputs.items() if rate >= share * best)
