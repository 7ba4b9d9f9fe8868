"""What step 8 comes to under each defensible model of TTFT."""

import math
import random
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate, product
from statistics import fmean

from batchlab_reference.simulator import slots
from batchlab_reference.solutions.batching.model import (
    MAX_NUM_SEQS,
    PREFILL_MS_PER_TOKEN,
    RATES,
    STEP_MS,
    TARGET_TTFT_MS,
    Model,
    Statistic,
    p99,
)

_SMALLEST_CHUNK = 512
_CHUNK_MS = _SMALLEST_CHUNK * PREFILL_MS_PER_TOKEN
_SAMPLED_BURSTS = 300
_MOST_CLIENTS = 256

Ttfts = Callable[[slots.Schedule, float], list[float]]


def longest_prompts(step_times: Iterable[float]) -> list[int]:
    """The longest prompt that meets the target alone: with no step, whole, or in usual chunks."""
    found = {round(TARGET_TTFT_MS / PREFILL_MS_PER_TOKEN)}
    for step_ms, chunk in product(step_times, (_SMALLEST_CHUNK, 1024, 2048, 4096)):
        budgets = {n: (TARGET_TTFT_MS - n * step_ms) / PREFILL_MS_PER_TOKEN for n in range(1, 9)}
        found.add(max(min(n * chunk, round(tokens)) for n, tokens in budgets.items()))
    return sorted(found)


class TtftModels:
    """The models at the lab's step time and at the student's own."""

    def __init__(self, model: Model, own_step_ms: float) -> None:
        self.model = model
        self.step_times = sorted({STEP_MS, own_step_ms})
        # A "step" of a second only says that throughput is in tokens per step.
        self.ttft_step_times = [ms for ms in self.step_times if ms < TARGET_TTFT_MS / 2]
        self.knows_step = self.ttft_step_times == self.step_times

    def closed_loop_throughputs(self, clients: int) -> list[float]:
        iterations = self.model.schedule(clients).iterations
        return self._throughputs(self.model.output_tokens, iterations, self.model.prefill_ms)

    def confirms(self, clients: int, fits: Callable[[float], bool]) -> bool:
        """Whether one known model gives both this concurrency and a throughput that fits."""
        return any(clients == named and any(map(fits, tps)) for named, tps in self._named)

    @cached_property
    def shared_prefill(self) -> range:
        """The answers when the requests that are admitted together wait for each other."""
        answers = [clients for clients, _ in self._shared]
        for step_ms in self.ttft_step_times:
            answers += [self._chunked(step_ms), self._sampled(step_ms)[0]]
        for step_ms in (0, *self.ttft_step_times):
            answers.append(int(self._token_budget(step_ms) / fmean(self.model.prompts)))
        return range(max(min(answers), 1), max(answers) + 2)

    @cached_property
    def closed_loop_answers(self) -> list[int]:
        """With prefill shared or in turn, and with the step in the TTFT or not."""
        return [
            self._largest(self.model.schedule, ttfts, step_ms, p99)
            for ttfts in (self.model.ttfts, self._one_after_another)
            for step_ms in (0, *self.ttft_step_times)
        ]

    @cached_property
    def unluckiest_burst(self) -> int:
        """The lowest defensible answer: random bursts, all of which wait for the last prompt."""
        return min(self._sampled(step_ms)[1] for step_ms in self.ttft_step_times)

    @cached_property
    def unluckiest_in_chunks(self) -> int:
        """The same, where each of the smallest chunks also costs a step."""
        step_ms = max(self.ttft_step_times)
        return int(self.unluckiest_burst * _CHUNK_MS / (_CHUNK_MS + step_ms))

    @property
    def slot_bound(self) -> range:
        """The answers when the slots run out first. Traffic need not quite fill them."""
        return range(math.floor(0.95 * MAX_NUM_SEQS), MAX_NUM_SEQS + 2)

    @cached_property
    def by_the_mean(self) -> list[int]:
        return [
            self._largest(self.model.schedule, self.model.ttfts, step_ms, fmean)
            for step_ms in self.ttft_step_times
        ]

    @cached_property
    def _named(self) -> list[tuple[int, list[float]]]:
        model, everyone = self.model, len(self.model.requests)
        named = [*self._shared, (everyone, self.closed_loop_throughputs(everyone))]
        # One client too many gives the same two numbers as prefilling one prompt after another.
        too_many = int(model.tune["max_concurrency"]) + 1
        ambiguous = (too_many, self.closed_loop_throughputs(too_many))
        named = [answer for answer in named if answer != ambiguous]
        # Open loop: the peak concurrency at the highest of the lab's rates that meets the target.
        for step_ms in self.ttft_step_times:
            loads = [model.load(model.even_arrivals(rps), step_ms) for rps in RATES]
            for load in [load for load in loads if p99(load.waits_ms) <= TARGET_TTFT_MS][-1:]:
                throughput = model.throughput(load.schedule.iterations, step_ms)
                named.append((slots.peak_running(model.outputs, load.schedule), [throughput]))
        return named

    @cached_property
    def _shared(self) -> list[tuple[int, list[float]]]:
        model, found = self.model, []
        for step_ms in self.ttft_step_times:
            for ttfts in (model.ttfts, self._one_after_another):
                if clients := self._largest(model.schedule, ttfts, step_ms, p99):
                    found.append((clients, self.closed_loop_throughputs(clients)))
                if clients := self._largest(self._bursts, ttfts, step_ms, p99):
                    whole = model.output_tokens, self._bursts(clients).iterations, model.prefill_ms
                    found.append((clients, self._throughputs(*whole)))
            # A single burst, of the first requests in the file.
            if clients := self._fitting(model.prompts, step_ms):
                outputs, prompts = model.outputs[:clients], model.prompts[:clients]
                burst = sum(outputs), max(outputs), sum(prompts) * PREFILL_MS_PER_TOKEN
                found.append((clients, self._throughputs(*burst)))
        return found

    def _throughputs(self, tokens: int, iterations: int, prefill_ms: float) -> list[float]:
        return [
            1000 * tokens / (iterations * step_ms + extra_ms)
            for step_ms in self.step_times
            for extra_ms in (prefill_ms, 0)
        ]

    def _largest(
        self,
        schedule: Callable[[int], slots.Schedule],
        ttfts: Ttfts,
        step_ms: float,
        statistic: Statistic,
    ) -> int:
        best = 0
        for clients in range(1, min(len(self.model.requests), _MOST_CLIENTS) + 1):
            ttft_ms = statistic(ttfts(schedule(clients), step_ms))
            if ttft_ms <= TARGET_TTFT_MS:
                best = clients
            elif ttft_ms > 1.5 * TARGET_TTFT_MS:
                break
        return best

    def _bursts(self, clients: int) -> slots.Schedule:
        return slots.static(self.model.outputs, clients)

    def _one_after_another(self, schedule: slots.Schedule, step_ms: float) -> list[float]:
        ahead: dict[int, int] = {}
        found = []
        for start, prompt in zip(schedule.starts, self.model.prompts, strict=True):
            ahead[start] = ahead.get(start, 0) + prompt
            found.append(step_ms + ahead[start] * PREFILL_MS_PER_TOKEN)
        return found

    @staticmethod
    def _token_budget(step_ms: float) -> float:
        return (TARGET_TTFT_MS - step_ms) / PREFILL_MS_PER_TOKEN

    def _fitting(self, prompts: Iterable[int], step_ms: float) -> int:
        return bisect_right(list(accumulate(prompts)), self._token_budget(step_ms))

    def _chunked(self, step_ms: float) -> int:
        """The opening burst is prefilled in chunks, and each chunk also costs a step."""
        return sum(
            math.ceil(tokens / _SMALLEST_CHUNK) * step_ms + tokens * PREFILL_MS_PER_TOKEN
            <= TARGET_TTFT_MS
            for tokens in accumulate(self.model.prompts)
        )

    def _sampled(self, step_ms: float) -> tuple[int, int]:
        """Over random bursts: with prompts served one after another, and all at once."""
        draw, size = random.Random(0), min(len(self.model.prompts), _MOST_CLIENTS)
        fitting = sorted(
            self._fitting(draw.sample(self.model.prompts, size), step_ms)
            for _ in range(_SAMPLED_BURSTS)
        )
        late = (sum(max(c - fit, 0) for fit in fitting) / c for c in range(1, size + 1))
        return sum(count <= _SAMPLED_BURSTS / 100 for count in late), fitting[0]
