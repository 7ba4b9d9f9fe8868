"""The batching lab's reference model, as the handout states it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import NamedTuple

from batchlab_reference.simulator import slots
from batchlab_reference.simulator.metrics import nearest_rank
from batchlab_reference.simulator.requests import Requests

BATCH_SIZE = 16
MAX_NUM_SEQS = 32
STEP_MS = 8.0
PREFILL_MS_PER_TOKEN = 0.05
RATES = (5, 10, 20, 40)
TARGET_TTFT_MS = 200

Statistic = Callable[[Sequence[float]], float]
p99: Statistic = partial(nearest_rank, percent=99)


class Load(NamedTuple):
    """The outcome of offering the requests at given times."""

    waits_ms: list[float]
    avg_queue: float
    schedule: slots.Schedule


class Model:
    """The simulator's values in closed form, which is quick enough for searches and cohorts."""

    def __init__(self, requests: Requests) -> None:
        self.requests = requests
        self.prompts = [request.prompt_tokens for request in requests]
        self.outputs = [request.output_tokens for request in requests]
        self.prompt_tokens = sum(self.prompts)
        self.output_tokens = sum(self.outputs)
        self.prefill_ms = self.prompt_tokens * PREFILL_MS_PER_TOKEN
        self._schedules: dict[int, slots.Schedule] = {}
        self.largest_concurrency = cache(self._largest_concurrency)

    def schedule(self, slot_count: int) -> slots.Schedule:
        """Continuous batching with everything queued at 0, which a closed loop amounts to."""
        if slot_count not in self._schedules:
            self._schedules[slot_count] = slots.continuous(self.outputs, slot_count)
        return self._schedules[slot_count]

    def throughput(self, iterations: int, step_ms: float = STEP_MS, extra_ms: float = 0) -> float:
        return 1000 * self.output_tokens / (iterations * step_ms + extra_ms)

    def even_arrivals(self, rps: float) -> list[float]:
        return [index * 1000 / rps for index in range(len(self.requests))]

    def serve(
        self, slot_count: int, ready: Sequence[int] | None = None, *, static: bool = False
    ) -> slots.Schedule:
        if static:
            return slots.static(self.outputs, slot_count)
        if ready:
            return slots.continuous(self.outputs, slot_count, ready)
        return self.schedule(slot_count)

    def load(
        self, arrivals_ms: Sequence[float], step_ms: float = STEP_MS, slot_count: int = MAX_NUM_SEQS
    ) -> Load:
        return self._load(partial(slots.continuous, self.outputs, slot_count), arrivals_ms, step_ms)

    def _load(
        self,
        serve: Callable[[list[int]], slots.Schedule],
        arrivals_ms: Sequence[float],
        step_ms: float,
    ) -> Load:
        ready = [math.ceil(arrival / step_ms) for arrival in arrivals_ms]
        schedule = serve(ready)
        waits = [n * step_ms - at for n, at in zip(schedule.starts, arrivals_ms, strict=True)]
        return Load(waits, (sum(schedule.starts) - sum(ready)) / schedule.iterations, schedule)

    def ttfts(self, schedule: slots.Schedule, step_ms: float = STEP_MS) -> list[float]:
        """The length of the iteration that admits each request."""
        admitted: Counter[int] = Counter()
        for start, prompt in zip(schedule.starts, self.prompts, strict=True):
            admitted[start] += prompt
        return [step_ms + admitted[start] * PREFILL_MS_PER_TOKEN for start in schedule.starts]

    def _largest_concurrency(self, target_ms: float) -> int:
        """The most clients whose p99 TTFT meets the target; 0 if none does."""
        best = 0
        for clients, opening_tokens in enumerate(accumulate(self.prompts), start=1):
            # All clients start together. Once that first iteration is too long, and holds more
            # than 1% of the requests, no larger number can meet the target.
            opening_ms = STEP_MS + opening_tokens * PREFILL_MS_PER_TOKEN
            if opening_ms > target_ms and clients > len(self.requests) / 100:
                break
            if p99(self.ttfts(self.schedule(clients))) <= target_ms:
                best = clients
        return best

    @cached_property
    def static(self) -> dict[str, float]:
        steps = self.serve(BATCH_SIZE, static=True).iterations
        return {
            "total_steps": steps,
            "throughput_tps": self.throughput(steps),
            "slot_util": self.output_tokens / (steps * BATCH_SIZE),
        }

    @cached_property
    def compare(self) -> dict[str, float]:
        before = self.static["throughput_tps"]
        after = self.throughput(self.serve(BATCH_SIZE).iterations)
        return {"static_tps": before, "continuous_tps": after, "speedup": after / before}

    @cached_property
    def maxseqs(self) -> dict[str, float]:
        peak = slots.peak_running(self.outputs, self.serve(MAX_NUM_SEQS))
        return {"max_num_seqs": MAX_NUM_SEQS, "peak_running": peak}

    @cached_property
    def queue(self) -> dict[str, float]:
        values = {}
        for rps in RATES:
            load = self._load(partial(self.serve, MAX_NUM_SEQS), self.even_arrivals(rps), STEP_MS)
            values[queue_key("avg_queue", rps)] = load.avg_queue
            values[queue_key("p99_wait_ms", rps)] = p99(load.waits_ms)
        return values

    @cached_property
    def cost(self) -> dict[str, float]:
        decode_ms = self.output_tokens * STEP_MS
        return {
            "total_prefill_ms": self.prefill_ms,
            "total_decode_ms": decode_ms,
            "decode_share": decode_ms / (self.prefill_ms + decode_ms),
        }

    @cached_property
    def tune(self) -> dict[str, float]:
        clients, throughput = self.largest_concurrency(target_ms=TARGET_TTFT_MS), 0.0
        if clients:
            throughput = self.throughput(self.serve(clients).iterations, extra_ms=self.prefill_ms)
        return {
            "target_ttft_ms": TARGET_TTFT_MS,
            "max_concurrency": clients,
            "throughput_at_target": throughput if clients else 0,
        }

    def closed_loop_throughput(self, clients: int, step_ms: float = STEP_MS) -> float:
        return self.throughput(self.schedule(clients).iterations, step_ms, self.prefill_ms)


def queue_key(column: str, rps: int) -> str:
    return f"{column}[{rps} rps]"
