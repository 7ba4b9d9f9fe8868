"""Step 5: a prompt gets all its blocks at once. The reply that has come least far is preempted."""

from chunked import ChunkedEngine


class PreemptingEngine(ChunkedEngine):
    def fits(self, seq):
        if self.settings.blocks_for(len(seq.tokens)) > len(self.blocks.free):
            return False
        tokens = len(seq.request.prompt) + sum(len(other.tokens) for other in self.running)
        slots = self.settings.num_blocks * self.settings.block_size
        return not self.running or tokens < 0.6 * slots

    def start(self, seq):
        super().start(seq)
        self.reuse(seq)
        self.grow(seq, seq.pending)

    def reuse(self, seq):
        """Step 6 finds cached blocks here."""

    def reserve(self, batch):
        for seq in list(batch):
            while seq in batch and self.is_stuck(seq, batch[seq]):
                victim = min(reversed(self.running), key=lambda other: len(other.output))
                self.stop(victim)
                self.waiting.append(victim)
                batch.pop(victim, None)
            if seq in batch:
                self.grow(seq, batch[seq])

    def is_stuck(self, seq, count):
        room = len(seq.block_table) + len(self.blocks.free)
        return self.settings.blocks_for(seq.computed + count) > room
