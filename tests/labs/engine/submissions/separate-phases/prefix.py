"""A block's name is its whole prefix. A prompt that is all cached runs its last token again."""
from preemption import PreemptingEngine


class PrefixEngine(PreemptingEngine):
    def __init__(self, runner, settings):
        super().__init__(runner, settings)
        self.named = {}

    def enter(self):
        s, size = self.todo[0], self.settings.block_size
        super().enter()
        if s in self.active:
            for end in range(size, len(s.tokens) + 1, size):
                if (block := self.named.get(tuple(s.tokens[:end]))) is None:
                    break
                self.free.discard(block)
                s.block_table.append(block)
                s.computed = min(end, len(s.tokens) - 1)

    def grow(self, s, n):
        size, had = self.settings.block_size, len(s.block_table)
        lacking = self.settings.blocks_for(s.computed + n) - had
        if lacking > len(self.free):
            return super().grow(s, n)
        for block in sorted(self.free, key=set(self.named.values()).__contains__)[:lacking]:
            self.free.remove(block)
            self.named = {name: b for name, b in self.named.items() if b != block}
            s.block_table.append(block)
        for i in range((s.computed + n) // size):
            self.named.setdefault(tuple(s.tokens[:(i + 1) * size]), s.block_table[i])
        return True

    def leave(self, s):
        self.active.remove(s)
        self.free.update(set(s.block_table) - {b for other in self.active for b in other.block_table})
