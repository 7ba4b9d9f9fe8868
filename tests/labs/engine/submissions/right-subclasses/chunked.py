"""Step 4: decodes first, and then prompts in the order of admission."""

from batching import Engine


class ChunkedEngine(Engine):
    def schedule(self):
        batch = {seq: 1 for seq in self.running if seq.pending == 1}
        left = self.settings.max_num_batched_tokens - len(batch)
        prompts = [seq for seq in self.running if seq not in batch]
        while left > 0:
            seq = prompts.pop(0) if prompts else self.admit()
            if seq is None:
                break
            batch[seq] = min(seq.pending, left)
            left -= batch[seq]
        return batch
