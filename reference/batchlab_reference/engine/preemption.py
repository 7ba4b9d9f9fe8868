"""Preemption. When the pool runs out, a request gives up its blocks and is computed again later."""

from batchlab_reference.engine.batching import Batch
from batchlab_reference.engine.chunked import ChunkedEngine
from batchlab_reference.engine.request import Sequence


class PreemptingEngine(ChunkedEngine):
    def fits(self, seq: Sequence) -> bool:
        """All its tokens must fit beside the others', or it would soon be preempted again."""
        wanted = sum(self.missing(other, other.pending) for other in [*self.running, seq])
        return wanted <= len(self.free)

    def allocate(self, batch: Batch) -> None:
        while sum(self.missing(seq, count) for seq, count in batch.items()) > len(self.free):
            # The newest has the least to lose, and the oldest is sure to reach its end.
            victim = self.running[-1]
            batch.pop(victim, None)
            self.preempt(victim)
        super().allocate(batch)

    def preempt(self, seq: Sequence) -> None:
        """It keeps its tokens, so its output so far is computed again as part of a prompt."""
        self.running.remove(seq)
        self.release(seq)
        seq.computed = 0
        self.waiting.appendleft(seq)

    def missing(self, seq: Sequence, count: int) -> int:
        """The blocks that it lacks for `count` more tokens."""
        return self.settings.blocks_for(seq.computed + count) - len(seq.block_table)
