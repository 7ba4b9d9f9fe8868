"""The simulator's loop: take in arrivals, schedule a step, pay for it, hand out its tokens.

Between events, decode steps differ only in their context, which grows evenly. The loop takes each
such run of steps at once, so its own time follows the number of requests and not of tokens.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

from batchlab_reference.simulator.arrivals import Arrivals, Sender
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.kv_cache import BlockNames
from batchlab_reference.simulator.requests import Prefixes, Request
from batchlab_reference.simulator.scheduler import Scheduler, Step
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.timings import Timings


class NeverFits(ValueError):
    """A request needs more KV memory than there is."""


class RepeatedStep(NamedTuple):
    """A step, run `steps` times. Each takes `growth_ms` longer than the one before."""

    step: Step
    start_ms: float
    steps: int
    first_ms: float
    growth_ms: float

    def after(self, steps: int) -> float:
        return self.start_ms + steps * (self.first_ms + self.growth_ms * (steps - 1) / 2)


Watcher = Callable[[RepeatedStep, Scheduler], None]
"""It is called before each step, or run of like steps."""


class Outcome:
    """Each request's times, in input order, and the engine's counts."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self.arrival_ms, self.admitted_ms, self.first_token_ms, self.last_token_ms = (
            array("d", [math.nan]) * len(requests) for _ in range(4)
        )
        self.timings = Timings(requests, self.arrival_ms, self.first_token_ms, self.last_token_ms)
        self.end_ms = 0.0
        self.steps = 0
        self.eager_steps = 0
        self.prefill_tokens = 0
        """Computed, so without cache hits and with the work that preemption wasted."""
        self.cached_tokens = 0
        self.preemptions = 0
        self.peak_running = 0
        self.peak_waiting = 0


class Engine:
    """A scheduler and its clock, in ms. `simulate` drives it, and so does the server."""

    def __init__(self, settings: Settings, cost: StepCost) -> None:
        self.scheduler, self._settings, self._cost = Scheduler(settings), settings, cost
        self._lag = int(settings.async_scheduling)
        self.now = self.planned_at = -math.inf
        """The next step starts at `now`, and sees those who had arrived by `planned_at`."""
        self.steps = self.eager_steps = self.prefill_tokens = 0

    def wake(self, arrival_ms: float) -> None:
        """An idle engine starts as soon as a request comes."""
        self.now = self.planned_at = max(self.now, arrival_ms)

    def begin(self, step: Step, next_arrival_ms: float = -math.inf) -> RepeatedStep:
        """Time a step and its repeats. If the next arrival is not known, it runs only once."""
        scheduler, cost, lag = self.scheduler, self._cost, self._lag
        prefill_tokens = sum(step.chunks.values()) if step.chunks else 0
        tokens = prefill_tokens + step.decodes
        eager = tokens > self._settings.graph_max_tokens
        # The cost of a look is spread over the decode steps that share it.
        looks = 1 if prefill_tokens else 1 / self._settings.admit_every
        context = scheduler.decoding.context_tokens
        first_ms = cost.of(prefill_tokens, step.decodes, context, eager, looks) if tokens else 0
        steps = scheduler.repeats(step)
        repeated = RepeatedStep(
            step, self.now, steps, first_ms, cost.context_ms_per_token * step.decodes
        )
        if steps > 1 and repeated.after(steps - 1 - lag) >= next_arrival_ms:
            # Stop at the first step whose planning would see the next arrival.
            ends = range(1 - lag, steps - lag)
            steps = 1 + bisect_left(ends, next_arrival_ms, key=repeated.after)
            repeated = RepeatedStep(step, self.now, steps, first_ms, repeated.growth_ms)

        if tokens:
            self.steps += steps
            self.eager_steps += steps * eager
            self.prefill_tokens += prefill_tokens
        return repeated

    def end(self, repeated: RepeatedStep) -> tuple[list[SequenceState], list[SequenceState]]:
        """Move the clock on. Returns those whose prefill ended, and those that are done."""
        steps = repeated.steps
        last_start = repeated.after(steps - 1) if steps > 1 else self.now
        self.now = repeated.after(steps)
        self.planned_at = last_start if self._lag else self.now
        return self.scheduler.complete(repeated.step, steps)


def simulate(
    requests: Sequence[Request],
    arrivals: Arrivals,
    settings: Settings,
    cost: StepCost,
    prefixes: Prefixes | None = None,
    watchers: Sequence[Watcher] = (),
) -> Outcome:
    _check_fit(requests, settings)
    prefixes = prefixes if settings.prefix_caching else None
    names = BlockNames(prefixes, settings.block_size) if prefixes else None
    engine, sender = Engine(settings, cost), Sender(arrivals, len(requests))
    outcome, due, scheduler = Outcome(requests), sender.due, engine.scheduler
    waiting = scheduler.waiting

    while due or waiting or scheduler.running:
        if not waiting and not scheduler.running:
            engine.wake(due[0])
        while due and due[0] <= engine.planned_at:
            index, outcome.arrival_ms[index] = sender.send()
            prompt, output = requests[index]
            prefix = names.of(index, prompt) if names else ()
            waiting.append(SequenceState(index, prompt, prompt + output, prompt, prefix))

        step = scheduler.schedule()
        for _ in step.refused:
            sender.answered(engine.now)

        repeated = engine.begin(step, due[0] if due else math.inf)
        if step.admitted or step.preempted or waiting:
            _count(outcome, step, scheduler, engine.now)
        for watch in watchers:
            watch(repeated, scheduler)

        prefilled, done = engine.end(repeated)
        now = engine.now
        for seq in prefilled:
            if seq.tokens == seq.prompt_tokens + 1:
                outcome.first_token_ms[seq.index] = now
        for seq in done:
            outcome.last_token_ms[seq.index] = outcome.end_ms = now
            sender.answered(now)
    outcome.steps, outcome.eager_steps = engine.steps, engine.eager_steps
    outcome.prefill_tokens = engine.prefill_tokens
    return outcome


def _check_fit(requests: Sequence[Request], settings: Settings) -> None:
    if settings.kv_tokens is None:
        return
    room = settings.kv_tokens // settings.block_size * settings.block_size
    for position, (prompt_tokens, output_tokens) in enumerate(requests, start=1):
        # The last token is never fed back, so it needs no KV.
        if (needed := prompt_tokens + output_tokens - 1) > room:
            raise NeverFits(
                f"request {position} can never fit: it needs {needed:,} tokens of KV cache, and "
                f"there are {room:,}, in whole blocks of {settings.block_size}."
            )


def _count(outcome: Outcome, step: Step, scheduler: Scheduler, now_ms: float) -> None:
    for seq in step.admitted:
        outcome.cached_tokens += seq.computed - step.chunks[seq]
        if not seq.preemptions:
            outcome.admitted_ms[seq.index] = now_ms
    outcome.preemptions += len(step.preempted)
    if len(scheduler.running) > outcome.peak_running:
        outcome.peak_running = len(scheduler.running)
    if len(scheduler.waiting) > outcome.peak_waiting:
        outcome.peak_waiting = len(scheduler.waiting)
