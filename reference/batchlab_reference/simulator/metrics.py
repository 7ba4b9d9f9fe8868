"""The serving metrics, as vLLM defines them, in milliseconds.

TTFT runs from a request's arrival to its first token, and E2E to its last. TPOT is a value for each
request. ITL pools every gap between chunks. Failed requests are in no figure.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple


class Reply(NamedTuple):
    """A request that succeeded."""

    ttft_ms: float
    e2e_ms: float
    output_tokens: int

    @property
    def tpot_ms(self) -> float | None:
        gaps = self.output_tokens - 1
        return (self.e2e_ms - self.ttft_ms) / gaps if gaps > 0 else None


class Objectives(NamedTuple):
    ttft_ms: float = math.inf
    tpot_ms: float = math.inf
    e2e_ms: float = math.inf

    def met_by(self, reply: Reply) -> bool:
        return (
            reply.ttft_ms <= self.ttft_ms
            and (reply.tpot_ms or 0) <= self.tpot_ms
            and reply.e2e_ms <= self.e2e_ms
        )


class Latency(NamedTuple):
    """A figure is None where there are no samples, or a file does not give it."""

    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None


class Metrics(NamedTuple):
    completed: int | None = None
    duration_s: float | None = None
    output_tokens: int | None = None
    output_tps: float | None = None
    request_rps: float | None = None
    goodput_rps: float | None = None
    """The requests a second that met every objective."""
    ttft_ms: Latency = Latency()
    tpot_ms: Latency = Latency()
    itl_ms: Latency = Latency()
    e2e_ms: Latency = Latency()

    @property
    def latencies(self) -> dict[str, Latency]:
        return {"TTFT": self.ttft_ms, "TPOT": self.tpot_ms, "ITL": self.itl_ms, "E2E": self.e2e_ms}

    def as_vllm(
        self, sent: int, input_tokens: int, rate: float, clients: int | None
    ) -> dict[str, Any]:
        """The summary of a result file, under the keys of vLLM's serving benchmark."""
        summary = {
            "num_prompts": sent,
            "request_rate": rate if rate < math.inf else "inf",
            "max_concurrency": clients,
            "duration": self.duration_s,
            "completed": self.completed,
            "failed": sent - (self.completed or 0),
            "total_input_tokens": input_tokens,
            "total_output_tokens": self.output_tokens,
            "request_throughput": self.request_rps,
            "request_goodput": self.goodput_rps,
            "output_throughput": self.output_tps,
        }
        named = zip(("ttft", "tpot", "itl", "e2el"), self.latencies.values(), strict=True)
        return summary | {
            f"{statistic.replace('p50', 'median')}_{name}_ms": value
            for name, latency in named
            for statistic, value in latency._asdict().items()
        }


_PERCENTS = (50, 90, 95, 99)


def measure(
    replies: Sequence[Reply],
    duration_s: float | None,
    gaps_ms: Mapping[float, int] | None = None,
    objectives: Objectives | None = None,
) -> Metrics:
    """`gaps_ms` counts how often each gap between chunks was seen."""

    def rate(amount: int) -> float | None:
        return amount / duration_s if duration_s else None

    output_tokens = sum(reply.output_tokens for reply in replies)
    return Metrics(
        completed=len(replies),
        duration_s=duration_s,
        output_tokens=output_tokens,
        output_tps=rate(output_tokens),
        request_rps=rate(len(replies)),
        goodput_rps=rate(sum(map(objectives.met_by, replies))) if objectives else None,
        ttft_ms=summarize(reply.ttft_ms for reply in replies),
        tpot_ms=summarize(tpot for reply in replies if (tpot := reply.tpot_ms) is not None),
        itl_ms=summarize_counted(gaps_ms or {}),
        e2e_ms=summarize(reply.e2e_ms for reply in replies),
    )


def summarize(values: Iterable[float]) -> Latency:
    ordered = sorted(values)
    if not ordered:
        return Latency()
    percentiles = (_between(ordered.__getitem__, len(ordered), p) for p in _PERCENTS)
    return Latency(math.fsum(ordered) / len(ordered), *percentiles)


def summarize_counted(counts: Mapping[float, int]) -> Latency:
    """As `summarize`, with each value repeated by its count."""
    ordered = sorted(counts)
    if not ordered:
        return Latency()
    ends = list(accumulate(counts[value] for value in ordered))

    def ranked(rank: int) -> float:
        return ordered[bisect_right(ends, rank)]

    mean = math.fsum(value * count for value, count in counts.items()) / ends[-1]
    return Latency(mean, *(_between(ranked, ends[-1], percent) for percent in _PERCENTS))


def nearest_rank(values: Sequence[float], percent: int) -> float:
    """The smallest sample that `percent` of the samples do not exceed."""
    return sorted(values)[max(math.ceil(percent * len(values) / 100), 1) - 1]


def interpolated(values: Sequence[float], percent: int) -> float:
    """The percentile between neighbouring samples, as NumPy gives by default."""
    return _between(sorted(values).__getitem__, len(values), percent)


def _between(ranked: Callable[[int], float], count: int, percent: int) -> float:
    position = (count - 1) * percent / 100
    below, above = ranked(math.floor(position)), ranked(math.ceil(position))
    return below + (above - below) * (position % 1)
