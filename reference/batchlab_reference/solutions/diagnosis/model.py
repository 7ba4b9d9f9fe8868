"""A server with hidden settings, and what the simulator says that it does with two workloads."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from batchlab_reference.simulator.arrivals import at_once
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.metrics import interpolated
from batchlab_reference.simulator.requests import Prefixes, Request
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.watchers import GapCounts

MAX_MODEL_LEN = 16_384
"""The same for every server, and below every pool, so that it gives no pool away."""
MOST_CLIENTS = 300
JOB_REQUESTS = 1000


class Server(NamedTuple):
    step_ms: float
    token_ms: float
    max_num_seqs: int
    max_num_batched_tokens: int
    kv_tokens: int
    prefix_caching: bool

    @property
    def settings(self) -> Settings:
        return Settings()._replace(
            max_num_seqs=self.max_num_seqs,
            max_num_batched_tokens=self.max_num_batched_tokens,
            kv_tokens=self.kv_tokens,
            prefix_caching=self.prefix_caching,
        )

    @property
    def cost(self) -> StepCost:
        return StepCost(self.step_ms, self.token_ms, self.token_ms)

    def step_of(self, tokens: float) -> float:
        return self.step_ms + self.token_ms * tokens

    def prefill_ms(self, tokens: int) -> float:
        """Of a prompt that has the server to itself."""
        steps = math.ceil(tokens / self.max_num_batched_tokens)
        return steps * self.step_ms + tokens * self.token_ms


class Chat(NamedTuple):
    """Each prompt is the same system prompt, and then a question of its own."""

    system_tokens: int
    question_tokens: int
    output_tokens: int
    p99_ttft_ms: float


class Job(NamedTuple):
    """`JOB_REQUESTS` requests of one size, sent at once. They share nothing."""

    prompt_tokens: int
    output_tokens: int
    p99_itl_ms: float


class DiagnosisCase(NamedTuple):
    server: Server
    chat: Chat
    job: Job

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "DiagnosisCase":
        caching = {"prefix_caching": values["server"]["prefix_caching"] == "enabled"}
        case = cls(
            Server(**values["server"] | caching), Chat(**values["chat"]), Job(**values["job"])
        )
        if case.job.p99_itl_ms < case.server.step_of(64):
            raise ValueError("job: p99_itl_ms leaves no room for a step of 64 tokens.")
        if case.chat.p99_ttft_ms < case.server.prefill_ms(sum(case.chat[:2])):
            raise ValueError("chat: p99_ttft_ms is less than one request takes alone.")
        return case


def client_limits(server: Server, chat: Chat) -> dict[str, float]:
    """Roughly how many clients each limit would allow in a burst, if it were the only one."""
    shared = chat.system_tokens * server.prefix_caching
    own, budget = chat.system_tokens + chat.question_tokens - shared, server.max_num_batched_tokens
    return {
        "slots": server.max_num_seqs,
        "kv": (server.kv_tokens - shared) / own,
        "prefill": chat.p99_ttft_ms / server.step_of(budget) * budget / own,
    }


def burst(server: Server, chat: Chat, shared_tokens: int) -> list[float]:
    """The TTFTs of a large burst, in order, after one request has warmed the cache."""
    request = Request(chat.system_tokens + chat.question_tokens, chat.output_tokens)
    prefixes = Prefixes([["system"]] * (1 + MOST_CLIENTS), shared_tokens) if shared_tokens else None
    # The burst comes long after the first request has ended.
    arrivals = [0.0] + [1e8] * MOST_CLIENTS
    outcome = simulate([request] * len(arrivals), arrivals, server.settings, server.cost, prefixes)
    return [first_ms - 1e8 for first_ms in outcome.first_token_ms[1:]]


def p99(ttfts_ms: Sequence[float]) -> float:
    return interpolated(ttfts_ms, 99)


def most_clients(
    ttfts_ms: Sequence[float], target_ms: float, figure: Callable[[Sequence[float]], float] = p99
) -> int:
    """Requests are served in order, so a smaller burst is the beginning of a larger one."""
    sizes = range(1, len(ttfts_ms) + 1)
    return next((size - 1 for size in sizes if figure(ttfts_ms[:size]) > target_ms), sizes[-1])


class JobRun(NamedTuple):
    max_num_seqs: int
    max_num_batched_tokens: int
    output_tps: float
    p99_itl_ms: float
    preemptions: int

    def meets(self, job: Job) -> bool:
        return not self.preemptions and self.p99_itl_ms <= job.p99_itl_ms


def run_job(case: DiagnosisCase, slots: int, budget: int) -> JobRun:
    server = case.server._replace(max_num_seqs=slots, max_num_batched_tokens=budget)
    requests, gaps = [Request(*case.job[:2])] * JOB_REQUESTS, GapCounts()
    outcome = simulate(requests, at_once(JOB_REQUESTS), server.settings, server.cost, None, [gaps])
    metrics = outcome.timings.metrics(gaps.gaps_ms)
    tps, itl_ms = metrics.output_tps or 0, metrics.itl_ms.p99 or 0
    return JobRun(slots, budget, tps, itl_ms, outcome.preemptions)


def job_limits(server: Server, job: Job) -> tuple[int, int]:
    """The requests that the pool holds at their full length, and the largest step in the target."""
    block = Settings().block_size
    blocks = math.ceil((job.prompt_tokens + job.output_tokens) / block)
    budget = math.floor((job.p99_itl_ms - 0.01 - server.step_ms) / server.token_ms)
    return server.kv_tokens // block // blocks, budget


@lru_cache(maxsize=8)
def best_run(case: DiagnosisCase) -> JobRun:
    """Requests are not all at their full length at once, so a few more may fit."""
    slots, budget = job_limits(case.server, case.job)
    runs = [run_job(case, slots, budget)]
    for more in sorted({math.ceil(share * slots) for share in (0.015, 0.03, 0.045)}):
        if not (run := run_job(case, slots + more, budget)).meets(case.job):
            break
        runs.append(run)
    return max(runs, key=lambda run: run.output_tps)
