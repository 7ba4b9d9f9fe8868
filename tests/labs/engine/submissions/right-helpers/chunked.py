"""Step 4: decodes first, and then prompts up to three quarters of the budget."""

from batching import Engine, fill


class ChunkedEngine(Engine):
    def limit(self, decodes):
        return max(decodes + 1, -(-3 * self.settings.max_num_batched_tokens // 4))

    def pick(self):
        batch = {seq: 1 for seq in self.running if seq.output and seq.pending == 1}
        limit = self.limit(len(batch))
        fill(batch, [seq for seq in self.running if seq not in batch], limit)
        newcomers = self.newcomers()
        while sum(batch.values()) < limit and (seq := next(newcomers, None)):
            fill(batch, [seq], limit)
        return batch
