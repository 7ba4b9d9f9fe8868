"""A scheduler with a clock: how long each step takes, and which arrivals its planning sees."""

import math
from collections.abc import Callable
from typing import NamedTuple

from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.policies import scheduler_for
from batchlab_reference.simulator.scheduler import Scheduler, Step
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.settings import Settings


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


def steps_to_reach(time_ms: float, start_ms: float, first_ms: float, growth_ms: float) -> int:
    """The fewest repeats of a step that end at `time_ms` or later."""
    if time_ms <= start_ms:
        return 0
    # Solve `RepeatedStep.after` for the steps. Rounded down, that is the answer or just short.
    span, linear = time_ms - start_ms, first_ms - growth_ms / 2
    steps = int(2 * span / (linear + math.sqrt(linear * linear + 2 * growth_ms * span)))
    while start_ms + steps * (first_ms + growth_ms * (steps - 1) / 2) < time_ms:
        steps += 1
    return steps


class Engine:
    """Its times are in ms. `simulate` drives it, and so does the server."""

    def __init__(
        self, settings: Settings, cost: StepCost, scheduler: Scheduler | None = None
    ) -> None:
        self.scheduler = scheduler or scheduler_for(settings)
        self._settings, self._cost, self._lag = settings, cost, int(settings.async_scheduling)
        self.now = self.planned_at = -math.inf
        """The next step starts at `now`, and sees those who had arrived by `planned_at`."""
        self.steps = self.eager_steps = self.prefill_tokens = 0

    def wake(self, arrival_ms: float) -> None:
        """An idle engine starts as soon as a request comes."""
        self.now = self.planned_at = max(self.now, arrival_ms)

    def begin(self, step: Step, next_arrival_ms: float = -math.inf) -> RepeatedStep:
        """Time a step and its repeats. If the next arrival is not known, it runs only once."""
        now, decodes, cost = self.now, step.decodes, self._cost
        prefill_tokens = sum(step.chunks.values()) if step.chunks else 0
        if not prefill_tokens + decodes:
            return RepeatedStep(step, now, 1, 0, 0)
        eager = prefill_tokens + decodes > self._settings.graph_max_tokens
        # The cost of a look is spread over the decode steps that share it.
        looks = 1 if prefill_tokens else 1 / self._settings.admit_every
        context = self.scheduler.decoding.context_tokens
        first_ms = cost.of(prefill_tokens, decodes, context, eager, looks)
        growth_ms = cost.context_ms_per_token * decodes
        steps = self.scheduler.repeats(step) if next_arrival_ms > -math.inf else 1
        if steps > 1 and next_arrival_ms < now + steps * (first_ms + growth_ms * steps):
            # Stop before the first step whose planning would see the next arrival.
            seen = steps_to_reach(next_arrival_ms, now, first_ms, growth_ms) + self._lag
            steps = max(1, min(steps, seen))
        return RepeatedStep(step, now, steps, first_ms, growth_ms)

    def end(self, repeated: RepeatedStep) -> tuple[list[SequenceState], list[SequenceState]]:
        """Move the clock on. Returns those whose prefill ended, and those that are done."""
        step, steps = repeated.step, repeated.steps
        last_start = repeated.after(steps - 1) if steps > 1 else self.now
        self.now = repeated.after(steps)
        self.planned_at = last_start if self._lag else self.now
        if tokens := step.decodes + (sum(step.chunks.values()) if step.chunks else 0):
            self.steps += steps
            self.eager_steps += steps * (tokens > self._settings.graph_max_tokens)
            self.prefill_tokens += tokens - step.decodes
        return self.scheduler.complete(step, steps)
