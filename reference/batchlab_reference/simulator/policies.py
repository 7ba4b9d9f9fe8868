"""Ways to hold requests back that vLLM does not have: static batches, rare looks, a short queue."""

from batchlab_reference.simulator.scheduler import Scheduler, Step
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.settings import Settings


def scheduler_for(settings: Settings) -> Scheduler:
    if settings.static or settings.admit_every > 1 or settings.max_queue is not None:
        return PolicyScheduler(settings)
    return Scheduler(settings)


class PolicyScheduler(Scheduler):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._decodes_since_look = 0
        self._places_in_batch = 0

    def schedule(self) -> Step:
        step, limit, refused = super().schedule(), self.settings.max_queue, []
        if not step.decodes:
            self._decodes_since_look = 0
        # The newest of those who would overfill the queue are turned away.
        while limit is not None and len(self.waiting) > limit and not self.waiting[-1].preemptions:
            refused.append(self.waiting.pop())
        step.refused = refused
        self._has_backlog &= bool(self.waiting)
        self._places_in_batch = min(self._places_in_batch, len(self.waiting))
        if step.preempted:
            self._places_in_batch = 0
        return step

    def repeats(self, step: Step) -> int:
        steps = super().repeats(step)
        if self.waiting and self._decodes_since_look:
            return min(steps, self.settings.admit_every - self._decodes_since_look)
        return steps

    def complete(self, step: Step, repeats: int) -> tuple[list[SequenceState], list[SequenceState]]:
        since = self._decodes_since_look + repeats
        self._decodes_since_look = 0 if step.chunks else since % self.settings.admit_every
        return super().complete(step, repeats)

    def abort(self, seq: SequenceState) -> None:
        super().abort(seq)
        self._places_in_batch = min(self._places_in_batch, len(self.waiting))

    def _admit(self, step: Step, budget: int, slots: int) -> None:
        if step.decodes and self._decodes_since_look:
            return
        if self.settings.static:
            slots = self._places_in_batch if self.running else min(slots, len(self.waiting))
        super()._admit(step, budget, slots)
        # A batch goes on forming for as long as only the budget or the interval holds it up.
        held_up = step.deferred or step.decodes + sum(step.chunks.values()) == (
            self.settings.max_num_batched_tokens
        )
        self._places_in_batch = slots - len(step.admitted) if held_up else 0
