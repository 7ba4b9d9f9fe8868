"""What a simulation gives: each request's times, in input order, and the engine's counts."""

import math
from array import array
from collections.abc import Sequence

from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.stepping import Engine, RepeatedStep
from batchlab_reference.simulator.timings import Timings


class Outcome:
    def __init__(self, requests: Sequence[Request]) -> None:
        self.arrival_ms, self.admitted_ms, self.first_token_ms, self.last_token_ms = (
            array("d", [math.nan]) * len(requests) for _ in range(4)
        )
        self.queued_ms = self.arrival_ms[:]
        """When the planning of a step first saw it, or when it was refused unseen."""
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

    def began(self, repeated: RepeatedStep, running: int, waiting: int) -> None:
        step = repeated.step
        for seq in step.admitted:
            self.cached_tokens += seq.computed - step.chunks[seq]
            if not seq.preemptions:
                self.admitted_ms[seq.index] = repeated.start_ms
        self.preemptions += len(step.preempted)
        if running > self.peak_running:
            self.peak_running = running
        if waiting > self.peak_waiting:
            self.peak_waiting = waiting

    def ended(self, prefilled: list[SequenceState], done: list[SequenceState], now: float) -> None:
        for seq in prefilled:
            if seq.tokens == seq.prompt_tokens + 1:
                self.first_token_ms[seq.index] = now
        for seq in done:
            self.last_token_ms[seq.index] = self.end_ms = now

    def add_counts(self, engine: Engine) -> None:
        self.steps += engine.steps
        self.eager_steps += engine.eager_steps
        self.prefill_tokens += engine.prefill_tokens
