"""The result files of vLLM's and SGLang's serving benchmarks, which share most keys."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from batchlab_reference.formats.results import (
    Benchmark,
    BenchmarkRun,
    Fields,
    differences,
    explain,
    unexplained,
)
from batchlab_reference.formats.source import Source, is_number
from batchlab_reference.simulator.metrics import Latency, Metrics, Reply, measure
from batchlab_reference.simulator.result import BACKEND

PROBE_BACKEND = "batchlab-probe"

_SGLANG_KEYS = {"total_output_tokens_retokenized", "median_e2e_latency_ms"}


def read_serving_results(source: Source) -> Benchmark | None:
    first = source.first_record
    if "output_throughput" not in first or not first.keys() & {"completed", "duration"}:
        return None
    runs = [read_run(Fields(record, source, line)) for line, record in source.runs()]
    runs[0].warnings += source.label_warnings
    return Benchmark(tool_of(first), runs)


def tool_of(record: dict[str, Any]) -> str:
    return "SGLang" if _SGLANG_KEYS & record.keys() else "vLLM"


def read_run(fields: Fields) -> BenchmarkRun:
    if "output_throughput" not in fields.values:
        raise fields.error("output_throughput", "is missing, so this is not a run like the first")
    saved = Metrics(
        completed=fields.count("completed"),
        duration_s=fields.number("duration"),
        output_tokens=fields.count("total_output_tokens"),
        output_tps=fields.number("output_throughput"),
        request_rps=fields.number("request_throughput"),
        goodput_rps=fields.number("request_goodput", "request_goodput:"),
        ttft_ms=_latency(fields, "ttft"),
        tpot_ms=_latency(fields, "tpot"),
        itl_ms=_latency(fields, "itl"),
        e2e_ms=_latency(fields, "e2el", "e2e_latency"),
    )
    failed, sent, cap = fields.count("failed"), fields.count("num_prompts"), "max_concurrency"
    if failed is None and sent is not None and saved.completed is not None:
        failed = max(sent - saved.completed, 0)
    run = BenchmarkRun(
        saved,
        failed=failed,
        model=fields.text("model_id"),
        request_rate=fields.setting("request_rate"),
        max_concurrency=int(fields.setting(cap) or 0) or None,
    )
    run.warnings += _summary_warnings(run, fields)
    if fields.items("ttfts"):
        _recompute(run, fields)
    return run


def _latency(fields: Fields, *names: str) -> Latency:
    def figure(*statistics: str) -> float | None:
        return fields.number(*(f"{one}_{name}_ms" for one in statistics for name in names))

    return Latency(figure("mean"), figure("median", "p50"), *map(figure, ("p90", "p95", "p99")))


def _summary_warnings(run: BenchmarkRun, fields: Fields) -> Iterator[str]:
    saved = run.saved
    if fields.text("backend") == BACKEND:
        yield "These figures were simulated, not measured."
    if fields.text("backend") == PROBE_BACKEND:
        yield from map(str, fields.inside("batchlab").items("warnings"))
    peak = fields.count("max_concurrent_requests")
    if peak and run.max_concurrency and peak > run.max_concurrency:
        yield (
            f"The peak of {peak} concurrent requests is counted by whole seconds. It does not "
            f"mean that the cap of {run.max_concurrency} was passed."
        )
    if saved.output_tokens and saved.duration_s and saved.output_tps:
        # A printed table gives the duration to a hundredth of a second.
        implied_s = saved.output_tokens / saved.output_tps
        if abs(implied_s - saved.duration_s) > 0.005 + 0.01 * implied_s:
            yield "The output throughput is not the output tokens over the duration."
    retokenized = fields.count("total_output_tokens_retokenized")
    if retokenized is not None and saved.output_tokens and retokenized < 0.9 * saved.output_tokens:
        yield (
            f"The replies hold {retokenized:,} tokens, but throughput counts the "
            f"{saved.output_tokens:,} that were asked for or reported."
        )


def _recompute(run: BenchmarkRun, fields: Fields) -> None:
    ttfts, itls, lengths = (fields.items(key) for key in ("ttfts", "itls", "output_lens"))
    errors = fields.items("errors") or [""] * len(ttfts)
    if not itls or not lengths:
        run.warnings.append("Without itls and output_lens, the summary cannot be checked.")
        return
    for key, items in (("itls", itls), ("output_lens", lengths), ("errors", errors)):
        if len(items) != len(ttfts):
            raise fields.error(key, f"has {len(items)} entries, but ttfts has {len(ttfts)}")

    replies: list[Reply] = []
    empty: list[Reply] = []
    gaps_ms: Counter[float] = Counter()
    for position, (ttft, gaps, length, error) in enumerate(
        zip(ttfts, itls, lengths, errors, strict=True), start=1
    ):
        if error:
            continue
        if not isinstance(gaps, list) or not all(map(is_number, [ttft, length, *gaps])):
            raise fields.error("ttfts, itls or output_lens", f"has no number at entry {position}")
        if min(ttft, length, *gaps) < 0 or length % 1:
            cause = f"has a negative value or a part of a token at entry {position}"
            raise fields.error("ttfts, itls or output_lens", cause)
        reply = Reply(1000 * ttft, 1000 * (ttft + sum(gaps)), int(length))
        (replies if length and ttft else empty).append(reply)
        gaps_ms.update(1000 * gap for gap in gaps)

    saved = run.saved
    run.recomputed = as_counted = measure(replies, saved.duration_s, gaps_ms)
    if empty and (saved.completed or 0) > len(replies):
        as_counted = measure(replies + empty, saved.duration_s, gaps_ms)
        run.warnings.append(
            f"{len(empty):,} empty replies are counted as successes, which flatters the TTFT and "
            f"the request rate. The recomputed figures are those of the other {len(replies):,}."
        )
    elif run.failed is None:
        run.failed = len(ttfts) - len(replies)
    tokens = sum(reply.output_tokens - 1 for reply in replies)
    if gaps_ms and tokens > 1.02 * gaps_ms.total():
        run.warnings.append(
            f"A chunk carries {tokens / gaps_ms.total():.2f} tokens on average, so ITL is the gap "
            "between chunks and not between tokens. Compare TPOT."
        )

    found = list(differences(saved, as_counted))
    late = [one for one in found if one.metric in ("TPOT", "E2E") and one.saved > one.recomputed]
    run.warnings += explain(
        late,
        "The gaps end at the last token. Some releases of the tool stop a request's clock later, "
        "when its stream closes, and do not save that time.",
    )
    run.warnings += unexplained([one for one in found if one not in late])
