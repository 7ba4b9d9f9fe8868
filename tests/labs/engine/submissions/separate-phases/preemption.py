"""The request that finds no block preempts itself. A tenth of the pool is kept back."""
from chunked import ChunkedEngine


class PreemptingEngine(ChunkedEngine):
    def enter(self):
        watermark = self.settings.num_blocks // 10 if self.active else 0
        if self.settings.blocks_for(len(self.todo[0].tokens)) + watermark <= len(self.free):
            super().enter()

    def grow(self, s, n):
        if self.settings.blocks_for(s.computed + n) - len(s.block_table) <= len(self.free):
            return super().grow(s, n)
        self.leave(s)
        s.block_table, s.computed = [], 0
        self.todo.insert(0, s)
        return False
