"""A policy for latency targets: short steps, and short prompts first."""

from collections import deque

from batchlab_reference.engine.batching import Batch
from batchlab_reference.engine.clock import STEP_MS, TOKEN_MS, TPOT_MS
from batchlab_reference.engine.prefix import PrefixEngine


class PolicyEngine(PrefixEngine):
    def schedule(self) -> Batch:
        # Every decode waits for the whole step, so no step may outlast the target.
        in_time = int((TPOT_MS - STEP_MS) / TOKEN_MS)
        batch: Batch = {seq: 1 for seq in self.running if seq.pending == 1}
        budget = min(self.settings.max_num_batched_tokens, in_time) - len(batch)

        # One long prompt misses its target, where it would make many short ones miss theirs.
        self.waiting = deque(sorted(self.waiting, key=lambda seq: seq.pending))
        while self.admit():
            pass
        prompts = sorted((seq for seq in self.running if seq not in batch), key=lambda s: s.pending)
        for seq in prompts:
            if budget > 0:
                batch[seq] = min(seq.pending, budget)
                budget -= batch[seq]
        return batch
