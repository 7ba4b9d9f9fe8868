"""What steps 1 to 4 come to under each defensible reading, and under each known mistake.

Every list here has the same order for any workload, so a reading can be followed from the visible
workload to the hidden one with `zip`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from batchlab.kit import Number
from batchlab.labs.batching.mistakes import Mistake
from batchlab_reference.simulator import slots
from batchlab_reference.solutions.batching.model import (
    BATCH_SIZE,
    MAX_NUM_SEQS,
    PREFILL_MS_PER_TOKEN,
    STEP_MS,
    Model,
)

_LENGTH_CAPS = (128, 256, 500, 512, 1000, 1024)


class Interval(NamedTuple):
    low: float
    high: float

    def overlaps(self, other: "Interval") -> bool:
        return self.low <= other.high and other.low <= self.high and self.high > 0 < other.high

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


LAB_STEP_MS = Interval(STEP_MS, STEP_MS)


class Totals(NamedTuple):
    """A run of the workload, with the step time left open."""

    tokens: float
    iterations: float
    prefill_ms: float = 0

    def throughput(self, step_ms: float) -> float:
        return 1000 * self.tokens / (max(self.iterations, 1) * step_ms + self.prefill_ms)

    def step_ms(self, throughput: Number, tolerance: float = 0) -> Interval:
        """The step times at which this run has that throughput."""
        slack = max(throughput.rounding, tolerance * throughput.value, 1e-9 * throughput.value)
        if throughput.value <= slack:
            return Interval(0, 0)
        low, high = (
            (1000 * self.tokens / tps - self.prefill_ms) / max(self.iterations, 1)
            for tps in (throughput.value + slack, throughput.value - slack)
        )
        return Interval(low, high)


class Timing(NamedTuple):
    extra_iterations: int = 0
    """For each request: 1 if prefill takes an iteration, -1 if it also makes the first token."""
    prefill_tokens: Callable[[list[int]], int] = lambda prompts: 0
    """How many tokens' time the prompts that are admitted together take."""
    stalls: bool = False
    """Whether an admission holds up every running request for an iteration."""

    def lengths(self, model: Model) -> list[int]:
        return [max(length + self.extra_iterations, 1) for length in model.outputs]

    def totals(self, model: Model, schedule: slots.Schedule) -> Totals:
        admitted = defaultdict(list)
        for start, prompt in zip(schedule.starts, model.prompts, strict=True):
            admitted[start].append(prompt)
        return Totals(
            model.output_tokens,
            schedule.iterations + self.stalls * len(admitted),
            sum(map(self.prefill_tokens, admitted.values())) * PREFILL_MS_PER_TOKEN,
        )


def _padded(prompts: list[int]) -> int:
    return max(prompts) * len(prompts)


TIMINGS = (
    *(Timing(extra) for extra in (0, 1, -1)),
    *(Timing(extra, prefill) for prefill in (sum, max, _padded) for extra in (0, 1, -1)),
    Timing(stalls=True),
)


class Comparison(NamedTuple):
    static: Totals
    continuous: Totals
    mistake: Mistake | None = None


@lru_cache(maxsize=8)
def static_totals(model: Model) -> list[Totals]:
    return [t.totals(model, slots.static(t.lengths(model), BATCH_SIZE)) for t in TIMINGS]


@lru_cache(maxsize=8)
def honest_comparisons(model: Model) -> list[Comparison]:
    return [
        Comparison(static, timing.totals(model, slots.continuous(timing.lengths(model), count)))
        for count in (BATCH_SIZE, MAX_NUM_SEQS, len(model.requests))
        for timing, static in zip(TIMINGS, static_totals(model), strict=True)
    ]


@lru_cache(maxsize=8)
def mistaken_comparisons(model: Model) -> list[Comparison]:
    static, lengths, tokens = static_totals(model)[0], model.outputs, model.output_tokens
    found = [(Mistake.NEVER_REFILLED, static)]
    found.append((Mistake.NEVER_REFILLED, Totals(tokens, slots.static(lengths, 32).iterations)))
    for count in (BATCH_SIZE, MAX_NUM_SEQS):

        def totals(lengths: Sequence[int], tokens: int = tokens, count: int = count) -> Totals:
            return Totals(tokens, slots.continuous(lengths, count).iterations)

        found += [
            (Mistake.PROMPTS_COUNTED, totals(lengths, tokens + model.prompt_tokens)),
            (Mistake.PROMPTS_COUNTED, totals([sum(request) for request in model.requests])),
            (Mistake.REORDERED, totals(sorted(lengths))),
            (Mistake.REORDERED, totals(sorted(lengths, reverse=True))),
            (Mistake.SLOT_COUNT, totals(lengths, count=count + 1)),
            (Mistake.SLOT_COUNT, totals(lengths, count=count - 1)),
            (Mistake.IDLE_SLOTS, Totals(count, 1)),
            # The loop ends when the queue is empty, with requests still running.
            (Mistake.CUT_SHORT, Totals(tokens, model.schedule(count).starts[-1] + 1)),
            (
                Mistake.DIFFERENT_REQUESTS,
                totals(half := lengths[: len(lengths) // 2 or 1], sum(half)),
            ),
        ]
        for cap in _LENGTH_CAPS:
            capped = [min(length, cap) for length in lengths]
            found += [(Mistake.CUT_SHORT, totals(capped, made)) for made in (tokens, sum(capped))]
    return [Comparison(static, totals, mistake) for mistake, totals in found]


def with_prompts(model: Model) -> Totals:
    """Static batching, with the prompts wrongly counted as output."""
    return Totals(model.output_tokens + model.prompt_tokens, model.static["total_steps"])


def implied_step_ms(model: Model, throughput: Number) -> Interval:
    """The step times that give this static throughput, if prefill is free."""
    return static_totals(model)[0].step_ms(throughput)


def round_step_ms(model: Model, throughput: Number) -> float | None:
    """A round step time that gives this static throughput, with prefill free or timed."""
    for totals in static_totals(model)[:6]:
        implied = totals.step_ms(throughput)
        unit = 0.5 if implied.middle < 10 else 1 if implied.middle < 100 else 50
        nearest = round(implied.middle / unit) * unit
        if implied.overlaps(Interval(nearest, nearest)):
            return nearest
    return None


def steps_fit(model: Model, steps: float) -> bool:
    return steps_off_per_batch(model, steps) <= 1


def steps_off_per_batch(model: Model, steps: float) -> float:
    """How far a count is from the reference's. Each batch's prefill may be counted in steps."""
    if steps % 1:
        return math.inf
    batches = slots.batches(model.prompts, BATCH_SIZE)
    extra = steps - model.static["total_steps"]
    timed = sum(math.ceil(sum(batch) * PREFILL_MS_PER_TOKEN / STEP_MS) for batch in batches)
    return 0 if extra == timed else abs(extra) / len(batches)


@lru_cache(maxsize=8)
def utilisations(model: Model) -> list[float]:
    """Over 16 slots or each batch's width; pooled or averaged by batch; prefill busy or not."""
    batches = slots.batches(model.outputs, BATCH_SIZE)
    found = [
        model.output_tokens / BATCH_SIZE / (model.static["total_steps"] + model.prefill_ms / 8)
    ]
    for busy_extra, extra in ((0, 0), (1, 1), (0, 1), (-1, -1), (0, -1)):
        busy = [sum(batch) + busy_extra * len(batch) for batch in batches]
        for widths in ([BATCH_SIZE] * len(batches), map(len, batches)):
            held = [max(max(b) + extra, 1) * w for b, w in zip(batches, widths, strict=True)]
            found.append(sum(busy) / sum(held))
            found.append(fmean(used / all_ for used, all_ in zip(busy, held, strict=True)))
    return found


def steps_mistake(model: Model, steps: float) -> Mistake | None:
    lengths, batches = model.outputs, slots.batches(model.outputs, BATCH_SIZE)

    def total(lengths: Sequence[int], size: int = BATCH_SIZE) -> int:
        return slots.static(lengths, size).iterations

    predicted = [
        (Mistake.MEAN_LENGTH, sum(map(fmean, batches))),
        (Mistake.MEAN_LENGTH, model.output_tokens / BATCH_SIZE),
        (Mistake.PROMPTS_COUNTED, total([sum(request) for request in model.requests])),
        (Mistake.PROMPTS_COUNTED, total(lengths) + total(model.prompts)),
        (Mistake.CUT_SHORT, sum(map(min, batches))),
        (Mistake.LAST_BATCH, total(lengths[: len(lengths) // BATCH_SIZE * BATCH_SIZE])),
        *((Mistake.CUT_SHORT, total([min(n, cap) for n in lengths])) for cap in _LENGTH_CAPS),
        *((Mistake.REORDERED, total(sorted(lengths, reverse=down))) for down in (False, True)),
        *((Mistake.SLOT_COUNT, total(lengths, size)) for size in (1, 8, 15, 17, 32)),
    ]
    return next((mistake for mistake, n in predicted if abs(steps - n) <= len(batches)), None)


def utilisation_mistake(model: Model, found: Number, tolerance: float) -> Mistake | None:
    if found.value <= 0:
        return None  # Every share under a half rounds to `0`, so it points to no mistake.
    with_prompts = 1 + model.prompt_tokens / model.output_tokens
    for share in utilisations(model):
        for mistake, predicted in (
            (Mistake.PERCENTAGE, 100 * share),
            (Mistake.PROMPTS_COUNTED, with_prompts * share),
            (Mistake.IDLE_SLOTS, 1 - share),
        ):
            if found.near(predicted, tolerance):
                return mistake
    return Mistake.PERCENTAGE if 1 < found.value <= 100 else None
