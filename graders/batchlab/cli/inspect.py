"""Summarise a trace, a result or a log, and warn of its flaws."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab.cli._tables import device_lines, device_warnings, figure, metric_lines
from batchlab.core.text import columns, printable
from batchlab_reference.formats.gpu_probe import Probe, as_document
from batchlab_reference.formats.nvidia_smi import GpuLog
from batchlab_reference.formats.recognition import Contents, read_any
from batchlab_reference.formats.results import Benchmark, BenchmarkRun
from batchlab_reference.formats.server_logs import ServerLog
from batchlab_reference.formats.streaming_logs import StreamingLog
from batchlab_reference.formats.traces import Trace

FORMAT = 1

_LOG_LABELS = {
    "kv_tokens": "KV cache, tokens",
    "max_running_requests": "Running requests, limit",
    "max_queued_requests": "Queued requests, limit",
    "context_tokens": "Context, tokens",
    "token_budget": "Token budget",
    "peak_running": "Running requests, most seen",
    "peak_waiting": "Queued requests, most seen",
    "graph_batches": "Decode batches on a graph",
    "eager_batches": "Decode batches run eagerly",
}


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file is recognised by content.")
    ],
    in_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    contents = read_any(file)
    if in_json:
        print(json.dumps(as_json(contents), indent=2))
        return
    for line in map(printable, as_text(contents)):
        is_prose = line.startswith("Warning")
        print(textwrap.fill(line, 100, subsequent_indent="  ") if is_prose else line)


def as_json(contents: Contents) -> dict[str, Any]:
    found: dict[str, Any]
    match contents:
        case Trace(tool, requests, _, prefixes, timings, warnings):
            found = {
                "kind": "trace",
                "tool": tool,
                "requests": len(requests),
                "prompt_tokens": sum(request.prompt_tokens for request in requests),
                "output_tokens": sum(request.output_tokens for request in requests),
                "span_s": _span_s(contents),
                "has_prefixes": prefixes is not None,
                "measured": _plain(timings and timings.metrics()),
                "warnings": warnings,
            }
        case Benchmark(tool, runs):
            warnings = list(dict.fromkeys(warning for run in runs for warning in run.warnings))
            entries = [_run(run) for run in runs]
            found = {"kind": "benchmark", "tool": tool, "runs": entries, "warnings": warnings}
        case ServerLog():
            found = {"kind": "server-log", **_plain(contents)}
        case StreamingLog(_, warnings):
            found = {"kind": "streaming-log", "tool": "pulsar", "warnings": warnings}
            found["runs"] = _plain(contents.runs)
        case Probe():
            found = as_document(contents) | {"format": FORMAT, "tool": "batchlab"}
            found["warnings"] = device_warnings(contents)
        case GpuLog():
            found = {"kind": "gpu-log", "tool": "nvidia-smi", **_plain(contents)}
    return {"format": FORMAT, **found}


def as_text(contents: Contents) -> Iterator[str]:
    match contents:
        case Benchmark(tool, runs):
            yield f"Benchmark result: {tool}"
            for position, run in enumerate(runs, start=1):
                yield from _run_lines(run, f"Run {position} of {len(runs)}")
            return
        case Probe():
            yield from device_lines(contents)
            return
        case Trace():
            yield from _trace_lines(contents)
        case ServerLog():
            yield from _log_lines(contents)
        case StreamingLog():
            yield from _streaming_lines(contents)
        case GpuLog(samples, found):
            yield from (f"GPU log: nvidia-smi, {samples:,} samples", "")
            rows = [
                (name if gpu is None else f"GPU {gpu} {name}", unit or "", *map(figure, values))
                for name, gpu, unit, *values in found
            ]
            yield from columns([("", "unit", "mean", "min", "max"), *rows])
    yield from _warnings(contents.warnings)


def _plain(value: Any) -> Any:
    """With every named tuple as a dictionary, so that JSON keeps the names."""
    if hasattr(value, "_asdict"):
        return {key: _plain(inner) for key, inner in value._asdict().items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _run(run: BenchmarkRun) -> dict[str, Any]:
    keys = ("failed", "model", "request_rate", "max_concurrency", "recomputed", "warnings")
    return {**_plain(run.saved), **{key: _plain(getattr(run, key)) for key in keys}}


def _span_s(trace: Trace) -> float | None:
    return (max(trace.arrivals_ms) - min(trace.arrivals_ms)) / 1000 if trace.arrivals_ms else None


def _run_lines(run: BenchmarkRun, title: str) -> Iterator[str]:
    rate = run.request_rate and f"{run.request_rate:g} requests/s offered"
    cap = run.max_concurrency and f"at most {run.max_concurrency} at once"
    yield from ("", ", ".join(part for part in (title, run.model, rate, cap) if part))
    yield from metric_lines(run.saved)
    if run.recomputed:
        yield from ("", "Recomputed from the requests")
        yield from metric_lines(run.recomputed)
    yield from _warnings(run.warnings)


def _trace_lines(trace: Trace) -> Iterator[str]:
    yield from (f"Trace: {trace.tool}", "")
    prompts, outputs = zip(*trace.requests, strict=True)
    rows = [
        (label, *map(figure, (sum(lengths), sum(lengths) / len(lengths), max(lengths))))
        for label, lengths in (("Prompt tokens", prompts), ("Output tokens", outputs))
    ]
    span_s = _span_s(trace)
    when = "with no arrival times" if span_s is None else f"arriving over {figure(span_s)} s"
    yield f"{len(prompts):,} requests, {when}" + ", with prefix ids" * bool(trace.prefixes)
    yield from columns([("", "total", "mean", "max"), *rows])
    if trace.timings:
        yield ""
        yield from metric_lines(trace.timings.metrics())


def _log_lines(log: ServerLog) -> Iterator[str]:
    yield from (f"Server log: {log.tool}", "")
    values = log._asdict()
    yield from columns([(label, figure(values[key])) for key, label in _LOG_LABELS.items()])
    if log.max_running_was_set is not None:
        who = "set at launch" if log.max_running_was_set else "left to the server"
        yield f"The limit on running requests was {who}."


def _streaming_lines(log: StreamingLog) -> Iterator[str]:
    rows = [["Run", "tokens", "tok/s", "largest cost", "VRAM", "host", "disk", "repetition"]]
    for number, run in enumerate(log.runs, start=1):
        largest = max(run.profile_s, key=run.profile_s.__getitem__, default="-")
        shares = (run.vram_share, run.host_share, run.disk_share)
        tiers = ("-" if share is None else f"{share:.1%}" for share in shares)
        speed = (f"{run.tokens:,}", f"{run.tokens_per_s:.2f}")
        rows.append([str(number), *speed, largest, *tiers, run.repetition or "-"])
    yield from ("Streaming log: pulsar. VRAM, host and disk are shares of all look-ups.", "")
    yield from columns(rows)


def _warnings(warnings: list[str]) -> list[str]:
    return [""] * bool(warnings) + [f"Warning: {warning}" for warning in warnings]
