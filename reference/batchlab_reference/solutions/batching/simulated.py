"""The batching lab's expected values, from the simulator. Tests hold the closed form to them."""

import sys
from collections.abc import Sequence

from batchlab_reference.simulator import slots
from batchlab_reference.simulator.arrivals import at_once
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.solutions.batching.model import Model


class SimulatedModel(Model):
    def serve(
        self, slot_count: int, ready: Sequence[int] | None = None, *, static: bool = False
    ) -> slots.Schedule:
        """The lab's engine: a prompt is never cut, and the clock counts iterations."""
        settings = Settings(
            max_num_seqs=slot_count,
            max_num_batched_tokens=sys.maxsize,
            async_scheduling=False,
            static=static,
        )
        arrivals = ready or at_once(len(self.requests))
        outcome = simulate(self.requests, arrivals, settings, StepCost(step_ms=1))
        return slots.Schedule(list(map(round, outcome.admitted_ms)), round(outcome.end_ms))
