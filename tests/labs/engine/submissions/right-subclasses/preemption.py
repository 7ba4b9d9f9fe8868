"""Step 5: the youngest is preempted, and goes to the front of the queue."""

from chunked import ChunkedEngine


class PreemptingEngine(ChunkedEngine):
    def fits(self, seq):
        # A quarter of the pool stays spare, so that the running ones can grow.
        needed = sum(self.settings.blocks_for(len(s.tokens)) for s in [*self.running, seq])
        tokens = sum(len(s.tokens) for s in self.running) + len(seq.request.prompt)
        if not self.running or 2 * tokens <= self.settings.num_blocks * self.settings.block_size:
            return needed <= self.settings.num_blocks
        return 4 * needed <= 3 * self.settings.num_blocks

    def allocate(self, batch):
        while sum(self.lacks(seq, count) for seq, count in batch.items()) > len(self.free):
            victim = self.running.pop()
            batch.pop(victim, None)
            self.release(victim)
            victim.computed = 0
            self.waiting.appendleft(victim)
        super().allocate(batch)
