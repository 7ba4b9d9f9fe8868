"""Serving metrics as text, for a simulation, a calibration or a file."""

from collections.abc import Iterator

from batchlab.core.text import columns
from batchlab_reference.simulator.metrics import Latency, Metrics
from batchlab_reference.simulator.outcome import Outcome


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def metric_lines(metrics: Metrics) -> Iterator[str]:
    totals = {
        "Completed requests": metrics.completed,
        "Duration, s": metrics.duration_s,
        "Output tokens/s": metrics.output_tps,
        "Requests/s": metrics.request_rps,
        "Goodput, requests/s": metrics.goodput_rps,
    }
    yield from columns([(name, figure(n)) for name, n in totals.items() if n is not None])
    rows = [(name, *map(figure, latency)) for name, latency in metrics.latencies.items()]
    yield from columns([("ms", *Latency._fields), *rows])


def summary(outcome: Outcome, metrics: Metrics) -> Iterator[str]:
    yield from metric_lines(metrics)
    yield ""
    counts = {
        "Steps": outcome.steps,
        "Eager steps": outcome.eager_steps,
        "Most running": outcome.peak_running,
        "Most waiting": outcome.peak_waiting,
        "Refused": len(outcome.arrival_ms) - (metrics.completed or 0),
        "Preemptions": outcome.preemptions,
        "Prefill tokens computed": outcome.prefill_tokens,
        "Prefill tokens cached": outcome.cached_tokens,
    }
    yield from columns([(label, figure(count)) for label, count in counts.items()])


def comparison(real: Metrics, simulated: Metrics) -> Iterator[str]:
    rows, worst = [("ms", "real", "simulated", "error")], 0.0
    for name, latency in real.latencies.items():
        pairs = zip(Latency._fields, latency, simulated.latencies[name], strict=True)
        for statistic, old, new in pairs:
            if old and new is not None:
                error = new / old - 1
                rows.append((f"{name} {statistic}", figure(old), figure(new), f"{error:+.2%}"))
                worst = max(worst, abs(error))
    yield from columns(rows)
    yield f"Largest error: {worst:.2%}"
    if worst > 0.1:
        yield "Warning: the fit is poor. Are the engine options those of the real server?"
