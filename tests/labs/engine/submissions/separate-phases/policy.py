"""Long prompts are given up on, and get only what the short ones leave."""
from prefix import PrefixEngine


class PolicyEngine(PrefixEngine):
    def step(self):
        self.todo.sort(key=lambda s: s.pending > 64)
        for _ in range(min(len(self.todo), self.settings.max_num_seqs - len(self.active))):
            self.enter()
        work, spare = [], min(64, self.settings.max_num_batched_tokens)
        for s in sorted(self.active, key=lambda s: (s.pending > 1, len(s.request.prompt) > 64)):
            n = min(spare, s.pending)
            if n and self.grow(s, n):
                work.append((s, n))
                spare -= n
        return self.execute(work)
