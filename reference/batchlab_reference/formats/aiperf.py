"""AIPerf's JSON summary.

Its "inter-token latency" is a mean for each request, which is our TPOT. Its "inter-chunk latency"
pools the gaps, which is our ITL.
"""

from batchlab_reference.formats.records import Fields
from batchlab_reference.formats.results import Benchmark, BenchmarkRun
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.metrics import Latency, Metrics

_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3, "sec": 1e3, "seconds": 1e3}


def read_aiperf(source: Source) -> Benchmark | None:
    first = source.first_record
    if "aiperf_version" not in first and not isinstance(first.get("request_throughput"), dict):
        return None
    runs = [_run(Fields(record, source, line)) for line, record in source.runs()]
    return Benchmark("AIPerf", runs)


def _run(fields: Fields) -> BenchmarkRun:
    def latency(name: str) -> Latency:
        metric = fields.inside(name)
        if not metric.values:
            return Latency()
        if (scale := _MILLISECONDS.get(metric.text("unit") or "")) is None:
            raise metric.error("unit", f"is not one of {', '.join(_MILLISECONDS)}")
        return Latency(*(metric.number(key, scale=scale) for key in ("avg", *Latency._fields[1:])))

    def requests(name: str) -> int | None:
        """AIPerf leaves out a count of 0."""
        return fields.inside(name).count("avg") if name in fields.values else 0

    if not fields.values.keys() & {"request_count", "error_request_count"}:
        raise fields.error("request_count", "is missing, so this is not AIPerf's summary of a run")
    duration_ms = latency("benchmark_duration").mean
    models = fields.inside("input_config", "models").each("items")
    run = BenchmarkRun(
        Metrics(
            completed=requests("request_count"),
            duration_s=duration_ms and duration_ms / 1000,
            output_tokens=fields.inside("total_osl").count("avg"),
            output_tps=fields.inside("output_token_throughput").number("avg"),
            request_rps=fields.inside("request_throughput").number("avg"),
            goodput_rps=fields.inside("goodput").number("avg"),
            ttft_ms=latency("time_to_first_token"),
            tpot_ms=latency("inter_token_latency"),
            itl_ms=latency("inter_chunk_latency"),
            e2e_ms=latency("request_latency"),
        ),
        failed=requests("error_request_count"),
        model=models[0].text("name") if models else None,
        warnings=[
            "AIPerf's inter-token latency is shown as TPOT and its inter-chunk latency as ITL, "
            "which they are by our definitions."
        ],
    )
    if fields.values.get("was_cancelled") or fields.values.get("is_complete") is False:
        run.warnings.append("The run was stopped early.")
    return run
