"""A second log: one that we generate, or that of the candidate's own server."""

from batchlab.kit import Claim, Draw, Evidence, Figure, Files, Finding, Submission, Trap, Unit
from batchlab_reference.errors import InputError
from batchlab_reference.formats.server_logs import SIMULATED, ServerLog, read_server_log
from batchlab_reference.formats.source import Source
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase, at_once

NAME = "own.log"
REQUEST_TOKENS = 4096


def sample(case: ConcurrencyCase) -> Files:
    draw = Draw("own log", case.seed)
    kv_tokens, context = 16 * draw.whole(5_000, 40_000), draw.pick((32_768, 65_536))
    limit = draw.pick(("", f", 'max_num_seqs': {8 * draw.whole(3, 12)}"))
    lines = [
        "# Written for this lab in vLLM's form. Replace it with your own server's log if you like.",
        f"INFO non-default args: {{'model': 'example', 'max_model_len': {context}{limit}}}",
        f"INFO GPU KV cache size: {kv_tokens:,} tokens",
        f"INFO Maximum concurrency for {context:,} tokens per request: {kv_tokens / context:.2f}x",
        f"INFO Engine 000: Running: {draw.whole(4, 12)} reqs, Waiting: 0 reqs",
    ]
    return {NAME: "\n".join([*lines, ""]).encode()}


def _read(work: Submission[ConcurrencyCase]) -> tuple[ServerLog, int]:
    log = read_server_log(Source.of(work.read(NAME), NAME))
    if not log:
        raise InputError(NAME, "this is not the log of a vLLM or SGLang server.")
    if not log.kv_tokens:
        raise InputError(
            NAME, "the line with the KV cache's size is missing. Is the log cut short?"
        )
    return log, log.kv_tokens


def provenance(work: Submission[ConcurrencyCase]) -> Finding:
    log = work.once(_read)[0]
    if SIMULATED in log.warnings:
        return Finding(Evidence.RECOMPUTED, SIMULATED)
    is_ours = work.read(NAME).startswith(sample(work.case)[NAME][:30])
    return Finding(Evidence.RECOMPUTED, "" if is_ours else f"Read from your own {log.tool} log.")


def _kv_tokens(work: Submission[ConcurrencyCase]) -> Figure:
    log, kv_tokens = work.once(_read)
    trap = Trap(log.context_tokens or -1, "context-for-kv", "That is the limit on one request.")
    return Figure(kv_tokens, Unit.COUNT, (trap,) * bool(log.context_tokens))


def _at_once(work: Submission[ConcurrencyCase]) -> Figure:
    log, kv_tokens = work.once(_read)
    traps = [Trap(kv_tokens // REQUEST_TOKENS, "slots-ignored", "The log has a second limit.")]
    if log.context_tokens:
        why = "That is for requests of the full context. It is a worst case, and no limit."
        traps.append(Trap(kv_tokens // log.context_tokens, "worst-case-for-limit", why))
    right = at_once(REQUEST_TOKENS, kv_tokens, log.max_running_requests)
    return Figure(right, Unit.COUNT, tuple(traps))


KV_TOKENS = Claim(
    "own_kv_tokens",
    f"How many tokens does the KV cache in {NAME} hold?",
    Unit.COUNT.form,
    _kv_tokens,
)
AT_ONCE = Claim(
    "own_at_once",
    f"How many requests of {REQUEST_TOKENS:,} tokens can it run at once? Go by the KV cache, and "
    "by the limit on running requests if the log states one.",
    Unit.COUNT.form,
    _at_once,
)
