"""Step 8: steps of at most 60 tokens. Short prompts go first, and waiting counts a little."""

from batching import fill
from prefix import PrefixEngine


class PolicyEngine(PrefixEngine):
    def priority(self, seq):
        return seq.pending + seq.request.arrival_ms / 100

    def pick(self):
        list(self.newcomers())
        batch = {}
        order = sorted(self.running, key=lambda seq: (not seq.output, self.priority(seq)))
        fill(batch, order, min(60, self.settings.max_num_batched_tokens))
        return batch
