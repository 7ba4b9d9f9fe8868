"""GuideLLM's JSON report.

Its "inter-token latency" is a mean for each request, which is our TPOT. Its "time per output token"
counts the first token, and is not used. It keeps no gaps between chunks, so there is no ITL.
"""

from batchlab_reference.formats.limits import check_runs
from batchlab_reference.formats.records import Fields
from batchlab_reference.formats.results import (
    TOLERANCE,
    Benchmark,
    BenchmarkRun,
    Difference,
    differences,
    explain,
    unexplained,
)
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.metrics import Latency, Metrics, Reply, measure, nearest_rank


def read_guidellm(source: Source) -> Benchmark | None:
    if "benchmarks" not in source.first_record:
        return None
    reports = [Fields(record, source, line) for line, record in source.runs()]
    check_runs(sum(len(report.items("benchmarks")) for report in reports), source.name)
    runs = [_run(one) for report in reports for one in report.each("benchmarks")]
    if not runs:
        raise source.error("this GuideLLM report holds no benchmarks.")
    return Benchmark("GuideLLM", runs)


def _run(benchmark: Fields) -> BenchmarkRun:
    metrics = benchmark.inside("metrics")
    if "output_tokens_per_second" not in metrics.values:
        raise metrics.error("output_tokens_per_second", "is missing, so this is not GuideLLM's")

    def latency(name: str, scale: float = 1) -> Latency:
        figures = metrics.inside(name, "successful")
        if figures.count("count") == 0:
            return Latency()
        tail = (figures.inside("percentiles").number(p, scale=scale) for p in ("p90", "p95", "p99"))
        return Latency(*(figures.number(key, scale=scale) for key in ("mean", "median")), *tail)

    totals = (metrics if "request_totals" in metrics.values else benchmark).inside("request_totals")
    config = benchmark.inside("config" if "config" in benchmark.values else "args")
    run = BenchmarkRun(
        Metrics(
            completed=totals.count("successful"),
            duration_s=benchmark.number("duration"),
            output_tokens=metrics.inside("output_token_count", "successful").count("total_sum"),
            output_tps=metrics.inside("output_tokens_per_second", "successful").number("mean"),
            request_rps=metrics.inside("requests_per_second", "successful").number("mean"),
            ttft_ms=latency("time_to_first_token_ms"),
            tpot_ms=latency("inter_token_latency_ms"),
            e2e_ms=latency("request_latency", 1000),
        ),
        failed=(totals.count("errored") or 0) + (totals.count("incomplete") or 0),
        model=config.inside("backend").text("model")
        or benchmark.inside("worker").text("backend_model"),
        request_rate=config.inside("strategy").setting("rate"),
        max_concurrency=int(config.inside("strategy").setting("streams") or 0) or None,
        warnings=[
            "GuideLLM's inter-token latency is shown as TPOT, which it is by our definitions. "
            "Its percentiles are by nearest rank, and it records no ITL."
        ],
    )
    requests = benchmark.inside("requests").each("successful")
    if requests and len(requests) == run.saved.completed:
        _recompute(run, requests)
    elif requests:
        run.warnings.append("The file keeps a sample of the requests, so nothing is recomputed.")
    return run


def _recompute(run: BenchmarkRun, requests: list[Fields]) -> None:
    replies, starts, ends = [], [], []
    for request in requests:
        ttft, tokens = request.number("time_to_first_token_ms"), request.count("output_tokens")
        if ttft is not None and tokens:
            decode_ms = (request.number("inter_token_latency_ms") or 0) * (tokens - 1)
            replies.append(Reply(ttft, ttft + decode_ms, tokens))
        starts.append(request.number("start_time", "request_start_time") or 0)
        ends.append(request.number("end_time", "request_end_time") or 0)
    if len(replies) < len(requests):
        run.warnings.append(
            f"{len(requests) - len(replies):,} replies that are empty or were not streamed are "
            "counted as successes. The recomputed figures leave them out."
        )
    run.recomputed = measure(replies, max(ends) - min(starts) or None)
    if len(replies) < len(requests):
        return

    samples = {
        "TTFT": [reply.ttft_ms for reply in replies],
        "E2E": [reply.e2e_ms for reply in replies],
    }
    reasons = {
        "rank": "GuideLLM takes percentiles by nearest rank, and we interpolate.",
        "TPOT": "GuideLLM ranks rather than interpolates, and may weigh requests by their tokens.",
        "E2E": "GuideLLM stops a request's clock when its stream closes, after the last token.",
        "rate": "GuideLLM averages rates over its own window, and we over the requests' span.",
    }
    found: dict[str, list[Difference]] = {kind: [] for kind in (*reasons, "")}
    for one in differences(run.saved, run.recomputed):
        kind = "rate" if one.metric.endswith("/s") else one.metric
        if one.metric in samples and one.statistic != "mean":
            ranked = nearest_rank(samples[one.metric], int(one.statistic[1:]))
            kind = "rank" if abs(ranked - one.saved) <= TOLERANCE * one.saved else kind
        found[kind if kind in reasons else ""].append(one)
    for kind, reason in reasons.items():
        run.warnings += explain(found[kind], reason)
    run.warnings += unexplained(found[""])
