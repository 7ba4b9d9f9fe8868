"""The table that vLLM's and SGLang's benchmarks print, as people paste it."""

import re
from typing import Any

from batchlab_reference.formats.limits import check_runs
from batchlab_reference.formats.results import Benchmark, BenchmarkRun, Fields
from batchlab_reference.formats.serving_results import read_run, tool_of
from batchlab_reference.formats.source import Source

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
_ROW = re.compile(
    r"(?<!peak )\b(?:(?P<label>{})|(?P<statistic>mean|median|p\d\d)"
    r" (?P<metric>ttft|tpot|itl|e2el|e2e latency) \(ms\))"
    r" ?: ?(?P<value>\S*)".format("|".join(map(re.escape, _LABELS)))
)
_IN_A_STRING = re.compile(r"(?i)successful requests: *+\d++ *+\\[rn]")
# Until October 2025 the table had no row of failures, but the console says how many were sent.
_SENT = re.compile(r"\bnum[_-]prompts[= ](\d{1,9})\b|^\d+%\|[^|]*+\| \d+/(\d{1,9}) \[")
_NUMBER = re.compile(r"(\d+|\d{1,3}(,\d{3})+)(\.\d+)?|nan")


def read_summary_tables(source: Source) -> Benchmark | None:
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
        row = _ROW.search(content)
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
    runs = [_run(source, line, values, line in closed) for line, values in tables]
    return Benchmark(tool_of(tables[0][1]), runs)


def _key(row: re.Match[str]) -> str:
    if row["label"]:
        return _LABELS[row["label"]]
    return f"{row['statistic']}_{row['metric'].replace(' ', '_')}_ms"


def _run(source: Source, line: int, values: dict[str, Any], closed: bool) -> BenchmarkRun:
    # People often leave out the closing rule, so a table that reaches the ITL's p99 will do.
    if "output_throughput" not in values or not (closed or "p99_itl_ms" in values):
        raise source.error("the table is cut short. Paste it down to its last line of =.", line)
    if values.get("num_prompts", 0) < values.get("completed", 0):
        values.pop("num_prompts", None)  # That was the warm-up's progress bar.
    run = read_run(Fields(values, source, line))
    if not closed:
        run.warnings.append("The table has no closing line, so its end may be missing.")
    return run
