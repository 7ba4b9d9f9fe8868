"""Chunked prefill. A long prompt is spread over steps, so that it does not hold up the decodes."""

from batchlab_reference.engine.batching import Batch, Engine


class ChunkedEngine(Engine):
    def schedule(self) -> Batch:
        batch: Batch = {}
        budget = self.settings.max_num_batched_tokens
        # Decodes go first, then prompts that have begun. New requests get what is left.
        queue = iter(sorted(self.running, key=lambda seq: seq.pending > 1))
        while budget and (seq := next(queue, None) or self.admit()):
            batch[seq] = min(seq.pending, budget)
            budget -= batch[seq]
        return batch
