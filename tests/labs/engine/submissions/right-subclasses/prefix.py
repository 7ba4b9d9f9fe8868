"""Step 6: a block is published as soon as it is full, and the least recently used is evicted."""

from collections import Counter

from preemption import PreemptingEngine


class PrefixEngine(PreemptingEngine):
    def __init__(self, runner, settings):
        super().__init__(runner, settings)
        self.users = Counter()
        self.block_of = {}
        self.history_of = {}

    def admit(self):
        seq = super().admit()
        if seq is None:
            return None
        size = self.settings.block_size
        while seq.computed + size < len(seq.tokens):
            block = self.block_of.get(tuple(seq.tokens[: seq.computed + size]))
            if block is None:
                break
            if self.users[block] == 0:
                self.free.remove(block)
            self.users[block] += 1
            seq.block_table.append(block)
            seq.computed += size
        return seq

    def advance(self, seq, count, token):
        size = self.settings.block_size
        for index in range(seq.computed // size, (seq.computed + count) // size):
            history = tuple(seq.tokens[: (index + 1) * size])
            if history not in self.block_of:
                self.block_of[history] = seq.block_table[index]
                self.history_of[seq.block_table[index]] = history
        super().advance(seq, count, token)

    def take_block(self):
        block = super().take_block()
        if block in self.history_of:
            del self.block_of[self.history_of.pop(block)]
        self.users[block] = 1
        return block

    def release(self, seq):
        for block in reversed(seq.block_table):
            self.users[block] -= 1
            if self.users[block] == 0:
                self.free.append(block)
        seq.block_table = []
