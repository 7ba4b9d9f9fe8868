"""Benchmark results, whichever tool wrote them, and what can make them misleading."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from batchlab_reference.simulator.metrics import Latency, Metrics
from batchlab_reference.simulator.result import SERVED_MODEL

TOLERANCE = 0.001

_FEW_FOR_A_P99 = 100


@dataclass
class BenchmarkRun:
    saved: Metrics
    """The file's own summary, under our names."""
    recomputed: Metrics | None = None
    """By our definitions, where the file has every request."""
    failed: int | None = None
    model: str | None = None
    request_rate: float | None = None
    max_concurrency: int | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def is_served(self) -> bool:
        """Whether the server was `batchlab serve`."""
        return self.model == SERVED_MODEL


class Benchmark(NamedTuple):
    tool: str
    runs: list[BenchmarkRun]


class Difference(NamedTuple):
    metric: str
    statistic: str
    saved: float
    recomputed: float

    def __str__(self) -> str:
        name = f"{self.metric} {self.statistic}".strip()
        return f"{name} is saved as {self.saved:,.6g} and recomputed as {self.recomputed:,.6g}"


def differences(saved: Metrics, recomputed: Metrics) -> Iterator[Difference]:
    pairs = [
        ("completed", "", saved.completed, recomputed.completed),
        ("output tokens", "", saved.output_tokens, recomputed.output_tokens),
        ("output tokens/s", "", saved.output_tps, recomputed.output_tps),
        ("requests/s", "", saved.request_rps, recomputed.request_rps),
    ]
    for metric, latency in saved.latencies.items():
        others = recomputed.latencies[metric]
        pairs += [(metric, *each) for each in zip(Latency._fields, latency, others, strict=True)]
    for metric, statistic, old, new in pairs:
        if old is not None and new is not None and abs(old - new) > TOLERANCE * old + 1e-9:
            yield Difference(metric, statistic, old, new)


def explain(found: list[Difference], reason: str) -> list[str]:
    return [f"{'; '.join(map(str, found))}. {reason}"] if found else []


def unexplained(found: list[Difference]) -> list[str]:
    return explain(
        found, "No known habit of the tool accounts for this. Was the file edited or merged?"
    )


def general_warnings(run: BenchmarkRun) -> Iterator[str]:
    saved = run.saved
    if run.model and "mock" in run.model.lower():
        yield "The model's name suggests a mock server, so this is probably no measurement."
    if run.is_served:
        yield "The server was `batchlab serve`, so these figures were simulated, not measured."
    if run.failed:
        yield f"Requests that failed or did not finish, and are in no figure: {run.failed:,}."
    if saved.completed == 0:
        yield "No request succeeded, so the figures mean nothing."
        return
    if saved.completed and saved.completed < _FEW_FOR_A_P99:
        yield f"With {saved.completed} requests, a p99 is little more than the slowest one."
    if saved.ttft_ms.p50 == 0:
        yield "The median TTFT is 0: most replies were empty, or were not streamed."
    if run.request_rate and saved.request_rps and saved.request_rps < 0.8 * run.request_rate:
        yield (
            f"{run.request_rate:g} requests/s were offered and {saved.request_rps:.3g} served. "
            "The server fell behind or the run was short, so the latencies depend on its length."
        )
