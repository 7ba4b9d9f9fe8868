"""A miss that a late server could explain goes to a person.

A candidate can edit their raw results, so lateness never earns a point by itself.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from batchlab.kit import Work
from batchlab.labs.diagnosis.questions import Deployment, Measured, typed_settings
from batchlab_reference.formats.numbers import cell_number
from batchlab_reference.formats.tables import find_table
from batchlab_reference.solutions.diagnosis.model import DiagnosisCase, best_run

ON_TIME_MS = 5
"""The server's own measure of keeping time. The tolerances allow for this much."""

_NUMBER = r"\d{1,9}(?:\.\d+)?"
_LABELLED = re.compile(rf"late_ms[\"'\\:=, \t]+({_NUMBER})")
_ONLY_HIGHER = ("cold_ttft_ms", "warm_ttft_ms")
_ONLY_LOWER = ("running_limit", "kv_tokens", "most_clients")
_STEPS_OF_PATIENCE = 10
"""A request that has had no token for so many steps may fairly be taken to be waiting."""


def excuse(work: Work[DiagnosisCase], name: str, key: Any, typed: str) -> str:
    late_ms, source = work.once(_worst_lateness)
    given = (work.case, name, key, typed, work.tolerances["answer"])
    if late_ms <= ON_TIME_MS or not _explains(late_ms, *given):
        return ""
    return f"But {source} shows the server up to {late_ms:,.0f} ms late, which could explain it."


def _worst_lateness(work: Work[DiagnosisCase]) -> tuple[float, str]:
    sources = {f"the submission's {path}": data for path, data in work.files.items()}
    sources["the server's own log"] = work.task.server_log
    found = ((ms, source) for source, data in sources.items() for ms in _late_ms_in(data))
    return max(found, default=(0, ""))


def _late_ms_in(data: bytes) -> Iterator[float]:
    """After its name, as in JSON or a log, or under it, as in a table."""
    text = data.replace(b"\0", b"").decode(errors="replace")
    yield from map(float, _LABELLED.findall(text))
    if table := find_table(text, "", _rating, within=1, strict=False):
        for row in table.rows:
            cells = zip(table.header.cells, row.cells, strict=False)
            found = (cell_number(cell) for title, cell in cells if "late_ms" in title)
            yield from (late_ms for late_ms in found if late_ms < 1e9)


def _rating(header: list[str]) -> int:
    return len(header) * any("late_ms" in title for title in header)


def _explains(
    late_ms: float, case: DiagnosisCase, name: str, key: Any, typed: str, tolerance: float
) -> bool:
    # A request can be read late, and then be answered late.
    error = {question: 2 * late_ms / ms for question, ms in _timed_ms(case).items()}
    if isinstance(key, Deployment):
        (slots, budget), best = key.read(typed), best_run(case)
        slots = max(slots, best.max_num_seqs) if error["kv_tokens"] >= 1 else slots
        factor = 1 + error["budget_tokens"]
        budget = round(min(max(best.max_num_batched_tokens, budget / factor), budget * factor))
        return not key.judge(typed_settings(slots, budget), tolerance)
    if not isinstance(key, Measured):
        return error[name] >= 1
    share = error[name]
    if name in ("running_limit", "kv_tokens"):
        # These are counted, so only a pause that outlasts a client's patience moves them.
        share = share if share >= 1 else 0
    least = key.value * (1 - share * (name not in _ONLY_HIGHER))
    most = key.value * (1 + share * (name not in _ONLY_LOWER))
    nearest = (min(max(number.value, least), most) for number in key.read(typed))
    return any(not replace(key, value=value).judge(typed, tolerance) for value in nearest if value)


def _timed_ms(case: DiagnosisCase) -> dict[str, float]:
    """For each question, the shortest span that a sound experiment times."""
    server, chat, _ = case
    cold_ms = server.prefill_ms(chat.system_tokens + chat.question_tokens)
    chunk_ms = server.token_ms * server.max_num_batched_tokens
    return {
        "decode_step_ms": server.step_ms,
        "prompt_token_ms": chunk_ms,
        "budget_tokens": chunk_ms,
        "running_limit": _STEPS_OF_PATIENCE * server.step_ms,
        "kv_tokens": _STEPS_OF_PATIENCE * server.step_ms,
        "prefix_caching": server.token_ms * chat.system_tokens,
        "cold_ttft_ms": cold_ms,
        "warm_ttft_ms": server.prefill_ms(chat.question_tokens)
        if server.prefix_caching
        else cold_ms,
        # The limit that binds allows at most 0.7 of the clients that the next one does.
        "binds": 0.3 * chat.p99_ttft_ms,
        "most_clients": chat.p99_ttft_ms,
    }
