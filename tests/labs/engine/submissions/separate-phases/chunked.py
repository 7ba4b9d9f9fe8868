"""One prompt at a time, beside the decodes."""
from batching import Engine


class ChunkedEngine(Engine):
    def step(self):
        if self.todo and len(self.active) < self.settings.max_num_seqs and all(s.pending == 1 for s in self.active):
            self.enter()
        work = [(s, 1) for s in self.active if s.pending == 1]
        spare = self.settings.max_num_batched_tokens - len(work)
        work += [(s, min(spare, s.pending)) for s in self.active if s.pending > 1]
        return self.execute([(s, n) for s, n in work if s in self.active and self.grow(s, n)])

    def enter(self):
        self.active.append(self.todo.pop(0))

    def grow(self, s, n):
        while len(s.block_table) * self.settings.block_size < s.computed + n:
            s.block_table.append(self.free.pop())
        return True
