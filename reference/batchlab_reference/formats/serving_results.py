"""The result files and printed tables of vLLM's and SGLang's benchmarks, which share most keys."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from batchlab_reference.formats.limits import check_runs
from batchlab_reference.formats.records import Fields
from batchlab_reference.formats.results import (
    Benchmark,
    BenchmarkRun,
    differences,
    explain,
    unexplained,
)
from batchlab_reference.formats.source import Source, is_number
from batchlab_reference.simulator.metrics import Latency, Metrics, Reply, measure, streamed_tpot
from batchlab_reference.simulator.result import BACKEND

PROBE_BACKEND = "batchlab-probe"

_SGLANG_KEYS = {"total_output_tokens_retokenized", "median_e2e_latency_ms"}
_TITLE = "serving benchmark result"
_RULE = "=" * 10
_LABELS = {
    "successful requests": "completed",
    "failed requests": "failed",
    "benchmark duration (s)": "duration",
    "total generated tokens": "total_output_tokens",
    "total generated tokens (retokenized)": "total_output_tokens_retokenized",
    "request throughput (req/s)": "request_throughput",
    "request goodput (req/s)": "request_goodput",
    "output token throughput (tok/s)": "output_throughput",
    "traffic request rate": "request_rate",
    "request rate configured (rps)": "request_rate",
    "max request concurrency": "max_concurrency",
    "maximum request concurrency": "max_concurrency",
    "peak concurrent requests": "max_concurrent_requests",
}
_SETTINGS = ("request_rate", "max_concurrency")
# A row may follow a log's prefix, a comment mark or a quotation mark.
_TABLE_LINE = re.compile(
    r"(?<!peak )\b(?:(?P<label>{})|(?P<statistic>mean|median|p\d\d)"
    r" (?P<metric>ttft|tpot|itl|e2el|e2e latency) \(ms\))"
    r" ?: ?(?P<value>\S*)".format("|".join(map(re.escape, _LABELS)))
)
_IN_A_STRING = re.compile(r"(?i)successful requests: *+\d++ *+\\[rn]")
# Until October 2025 the table had no row of failures, but the console says how many were sent.
_SENT = re.compile(r"\bnum[_-]prompts[= ](\d{1,9})\b|^\d+%\|[^|]*+\| \d+/(\d{1,9}) \[")
_NUMBER = re.compile(r"(\d+|\d{1,3}(,\d{3})+)(\.\d+)?|nan")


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
    if fields.text("backend") == PROBE_BACKEND:
        run.recomputed = as_counted = as_counted._replace(tpot_ms=streamed_tpot(replies))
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


def read_summary_tables(source: Source) -> Benchmark | None:
    """The table that the benchmarks print, as people paste it."""
    if not re.search(r"(?i)successful\s+requests\s*:|" + _TITLE, source.text):
        return None
    if source.is_json or _IN_A_STRING.search(source.text):
        source = source.unescaped()
    tables: list[tuple[int, dict[str, Any]]] = []
    closed: set[int] = set()
    # Older releases of vLLM print the settings above the table, and not in it.
    above: dict[str, Any] = {}
    is_open = False
    for line, content in source.lines():
        content = " ".join(content.lower().split())
        if sent := _SENT.search(content):
            above["num_prompts"] = int(sent[1] or sent[2])
        row = _TABLE_LINE.search(content)
        key = _key(row) if row else None
        untitled = key == "completed" and (not is_open or key in tables[-1][1])
        if _TITLE in content or untitled:
            tables.append((line, above))
            above = {}
            check_runs(len(tables), source.name)
            is_open = True
        elif is_open and _RULE in content:
            closed.add(tables[-1][0])
            is_open = False
        if not row or not key:
            continue
        value = float(row["value"].replace(",", "")) if _NUMBER.fullmatch(row["value"]) else None
        if key in _SETTINGS:
            # In a table they stand before the throughput. Any later ones are the next run's.
            inside = is_open and "output_throughput" not in tables[-1][1]
            (tables[-1][1] if inside else above)[key] = value
        elif is_open and value is None:
            cause = f"{row[0][:60]!r} does not end in a number. Is the table cut short?"
            raise source.error(cause, line)
        elif is_open:
            tables[-1][1][key] = value
    if not tables:
        return None
    runs = [_table_run(source, line, values, line in closed) for line, values in tables]
    return Benchmark(tool_of(tables[0][1]), runs)


def _key(row: re.Match[str]) -> str:
    if row["label"]:
        return _LABELS[row["label"]]
    return f"{row['statistic']}_{row['metric'].replace(' ', '_')}_ms"


def _table_run(source: Source, line: int, values: dict[str, Any], closed: bool) -> BenchmarkRun:
    # People often leave out the closing rule, so a table that reaches the ITL's p99 will do.
    if "output_throughput" not in values or not (closed or "p99_itl_ms" in values):
        raise source.error("the table is cut short. Paste it down to its last line of =.", line)
    if values.get("num_prompts", 0) < values.get("completed", 0):
        values.pop("num_prompts", None)  # That was the warm-up's progress bar.
    run = read_run(Fields(values, source, line))
    if not closed:
        run.warnings.append("The table has no closing line, so its end may be missing.")
    return run
