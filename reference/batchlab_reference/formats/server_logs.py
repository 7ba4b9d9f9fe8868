"""The logs of vLLM and SGLang servers: the limits that they started with, and the load they saw."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.result import SERVED_MODEL

SIMULATED = "This is the log of `batchlab serve`, so its figures were simulated, not measured."


class ServerLog(NamedTuple):
    """A value is None where the log does not say."""

    tool: str
    kv_tokens: int | None
    max_running_requests: int | None
    max_running_was_set: bool | None
    """False if the server chose the limit itself."""
    max_queued_requests: int | None
    context_tokens: int | None
    token_budget: int | None
    peak_running: int | None
    peak_waiting: int | None
    graph_batches: int | None
    eager_batches: int | None
    warnings: list[str]


_COUNT = r"(\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15}(?!\d))"
_SGLANG = re.compile(r"max_total_num_tokens=\d|server_args=|(Decode|Prefill) batch\b.{0,40}#\w")
_VLLM = re.compile(
    r"KV cache size: \d|Maximum concurrency for \d|Running: \d+ reqs"
    r"|# (GPU|cuda|rocm) blocks: \d|non-default args: |Initializing an? (V\d )?LLM engine"
    r"|max_num_scheduled_tokens is set to \d"
)
_ARGUMENTS = re.compile(r"server_args=|non-default args: |args: Namespace\(")


def read_server_log(source: Source) -> ServerLog | None:
    if not (_SGLANG.search(source.text) or _VLLM.search(source.text)):
        return None
    starts = [one.start() for one in _ARGUMENTS.finditer(source.text)]
    text = source.text[starts[-1] :] if len(starts) > 1 else source.text
    log = _sglang(text) if _SGLANG.search(text) else _vllm(text)
    if SERVED_MODEL in text:
        log.warnings.insert(0, SIMULATED)
    if "The server cannot keep time" in text:
        log.warnings.append("At times the server could not keep time, so clients saw it as slower.")
    if len(starts) > 1:
        log.warnings.append(f"The server starts {len(starts)} times. Only the last start is read.")
    if log.kv_tokens is None:
        log.warnings.append("The line with the KV cache's size is missing. Is the log cut short?")
    if log.peak_running is not None:
        log.warnings.append("The server logs its load now and then, so true peaks may be higher.")
    log.warnings.extend(source.end_warnings)
    return log


def _sglang(text: str) -> ServerLog:
    # `server_args` is what was asked for. This line is what the server settled on.
    limits = "\n".join(re.findall(r"max_total_num_tokens=\d.*", text))
    asked = re.search(r"server_args=.*?\bmax_running_requests['\"]?[=:] ?(\w+)", text)
    # A line without the field is consumed too, or a long one would be searched again and again.
    graphs = re.findall(r"Decode batch(?:.*?cuda graph: (True|False)|.*)", text)
    graphs = list(filter(None, graphs))
    warnings = list(_several(_all("max_total_num_tokens=_", limits)))
    warnings += _ranks(_setting("dp_size", text))
    if retractions := len(re.findall(r"Retract requests|Decode out of memory", text)):
        warnings.append(f"Times that KV memory ran out and requests were retracted: {retractions}.")
    return ServerLog(
        tool="SGLang",
        kv_tokens=_last("max_total_num_tokens=_", limits),
        max_running_requests=_last("max_running_requests=_", limits),
        max_running_was_set=asked[1].isdecimal() if asked else None,
        max_queued_requests=_setting("max_queued_requests", text),
        context_tokens=_last("context_len=_", limits),
        token_budget=_last("chunked_prefill_size=_", limits),
        peak_running=max(_all("#running-req: _", text), default=None),
        peak_waiting=max(_all("#queue-req: _", text), default=None),
        graph_batches=graphs.count("True") if graphs else None,
        eager_batches=graphs.count("False") if graphs else None,
        warnings=warnings,
    )


def _vllm(text: str) -> ServerLog:
    setting = partial(_setting, text=text)
    warnings = list(_ranks(setting("data_parallel_size")))
    if not (sizes := _all("KV cache size: _ tokens", text)):
        block = setting("block_size")
        sizes = [count * (block or 16) for count in _all("# (?:GPU|cuda|rocm) blocks: _", text)]
        if sizes and not block:
            warnings.append("The log counts KV blocks without their size. 16 tokens is assumed.")
    warnings += _several(sizes)
    if worst_case := re.search(
        r"Maximum concurrency for [\d,]+ tokens per request: ([\d.]+x)", text
    ):
        warnings.append(
            f'The "maximum concurrency" of {worst_case[1]} is for requests of the full context. '
            "It is a worst case, not a limit."
        )
    if re.search(r"Preemptions: [1-9]|is preempted by", text):
        warnings.append("KV memory ran out, and requests were preempted.")
    limit, changed = setting("max_num_seqs"), re.search("non-default args: .*", text)
    # Speculative decoding takes its draft tokens out of the budget that was asked for.
    scheduled = _last("max_num_scheduled_tokens(?: is set to |'?[=:] ?)_", text)
    return ServerLog(
        tool="vLLM",
        kv_tokens=sizes[-1] if sizes else None,
        max_running_requests=limit,
        max_running_was_set="max_num_seqs" in changed[0] if changed else None,
        max_queued_requests=None,
        context_tokens=_last("Maximum concurrency for _ tokens", text) or setting("max_seq_len"),
        token_budget=scheduled or setting("max_num_batched_tokens"),
        peak_running=max(_all("Running: _ reqs", text), default=None),
        peak_waiting=max(_all("(?:Waiting|Pending): _ reqs", text), default=None),
        graph_batches=None,
        eager_batches=None,
        warnings=warnings,
    )


def _all(pattern: str, text: str) -> list[int]:
    """The counts that stand where the pattern ends a word with `_`."""
    pattern = re.sub(r"_(?!\w)", lambda _: _COUNT, pattern)
    return [int(found.replace(",", "")) for found in re.findall(pattern, text)]


def _last(pattern: str, text: str) -> int | None:
    found = _all(pattern, text)
    return found[-1] if found else None


def _setting(name: str, text: str) -> int | None:
    """Among a call's arguments, or in a dictionary."""
    return _last(rf"\b{name}\\?['\"]?[=:] ?_", text)


def _ranks(count: int | None) -> Iterator[str]:
    if count and count > 1:
        yield f"There are {count} data-parallel ranks. The limits and peaks are those of one."


def _several(sizes: list[int]) -> Iterator[str]:
    if len(set(sizes)) > 1:
        yield f"There are KV caches of {min(sizes):,} to {max(sizes):,} tokens. The last is shown."
