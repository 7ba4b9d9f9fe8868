"""Draws a server and its workloads, so that every figure can be measured and slips show.

Only arithmetic decides a draw. A change to the simulator must not give anyone another server.
"""

import math
from collections.abc import Iterator
from typing import Any

from batchlab.kit import Draw
from batchlab_reference.solutions.diagnosis.model import (
    Chat,
    DiagnosisCase,
    Job,
    Server,
    client_limits,
    job_limits,
)

CONNECTION_POOL = 100
"""The default of aiohttp and of httpx."""


def draw(draw: Draw) -> dict[str, Any]:
    # These are settled first, so that no answer to them is a better guess than another.
    caching, binds = draw.chance(), draw.pick(("slots", "kv", "prefill"))
    while True:
        case = DiagnosisCase(_server(draw, caching), _chat(draw), _job(draw))
        if tightest_limit(case) == binds and not any(flaws(case)):
            values = {name: part._asdict() for name, part in case._asdict().items()}
            values["server"]["prefix_caching"] = "enabled" if caching else "disabled"
            return values


def tightest_limit(case: DiagnosisCase) -> str:
    limits = client_limits(case.server, case.chat)
    return min(limits, key=limits.__getitem__)


def flaws(case: DiagnosisCase) -> Iterator[str]:
    """Why an honest measurement of this case might miss, or a careless one pass."""
    server, chat, job = case
    full_step_ms = server.step_of(server.max_num_batched_tokens)
    if not 2.5 <= full_step_ms / server.step_ms <= 5:
        yield "A full step should take 2.5 to 5 times step_ms, so that both costs show."
    if not 0.02 <= server.token_ms <= 0.2:
        yield "token_ms should be from 0.02 to 0.2, for a prompt's cost to be clear but short."
    if abs(server.max_num_seqs - CONNECTION_POOL) < 3:
        yield f"max_num_seqs is too like the {CONNECTION_POOL} connections of a client's pool."
    whole = chat.system_tokens + chat.question_tokens
    if server.prefill_ms(chat.question_tokens) > 0.6 * server.prefill_ms(whole):
        yield "The system prompt is too short for a prefix cache to show."
    least, second, _ = sorted((limits := client_limits(server, chat)).values())
    if least > 0.7 * second or not 30 <= least <= 170:
        yield "One limit should bind the burst clearly, at 30 to 170 clients."
    if chat.p99_ttft_ms < 25 * max(full_step_ms, 0.8 * limits["prefill"]):
        yield "The burst is so short that one step, or a slow client, moves its result."
    if chat.output_tokens * server.step_ms < 1.2 * chat.p99_ttft_ms:
        yield "Replies of the burst end within its TTFT target, which blurs what binds."
    slots, budget = job_limits(server, job)
    if not 25 <= slots <= 100 or not 256 <= budget <= 6000:
        yield "The job should suit 25 to 100 slots, and a budget of 256 to 6,000 tokens."


def _server(draw: Draw, caching: bool) -> Server:
    return Server(
        step_ms=round(_spread(draw, 10, 50), 1),
        token_ms=round(_spread(draw, 0.02, 0.2), 4),
        max_num_seqs=round(_spread(draw, 32, 180)),
        max_num_batched_tokens=32 * round(_spread(draw, 384, 4096) / 32),
        kv_tokens=16 * round(_spread(draw, 20_000, 200_000) / 16),
        prefix_caching=caching,
    )


def _chat(draw: Draw) -> Chat:
    lengths = 160 * draw.whole(3, 12), 80 * draw.whole(2, 10), 100 * draw.whole(4, 8)
    return Chat(*lengths, p99_ttft_ms=500 * draw.whole(6, 12))


def _job(draw: Draw) -> Job:
    output_tokens = 16 * draw.whole(3, 10)
    return Job(output_tokens * draw.whole(10, 14), output_tokens, 5 * draw.whole(8, 40))


def _spread(draw: Draw, least: float, most: float) -> float:
    """Evenly on a log scale, which makes two servers least likely to agree within a percentage."""
    return math.exp(draw.uniform(math.log(least), math.log(most)))
