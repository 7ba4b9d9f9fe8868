"""Step 8: the shortest prompt first, in steps that keep the gap between tokens on target."""

from collections import deque

from clock import STEP_MS, TOKEN_MS, TPOT_MS
from prefix import PrefixEngine


class PolicyEngine(PrefixEngine):
    def schedule(self):
        self.waiting = deque(sorted(self.waiting, key=lambda seq: seq.pending))
        while self.admit():
            pass
        left = min(self.settings.max_num_batched_tokens, int((TPOT_MS - STEP_MS) / TOKEN_MS))
        batch = {}
        for seq in sorted(self.running, key=lambda seq: seq.pending):
            if left > 0:
                batch[seq] = min(seq.pending, left)
                left -= batch[seq]
        return batch
