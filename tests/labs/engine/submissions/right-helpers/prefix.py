"""Step 6: a chain of hashes names each block. Only the blocks of prompts are published.

A newer copy of a block takes the name over, and the block with the fewest hits is evicted.
"""

from hashlib import sha256

from preemption import PreemptingEngine


def names(tokens, size):
    name = b""
    for index in range(len(tokens) // size):
        name = sha256(name + repr(tokens[index * size : (index + 1) * size]).encode()).digest()
        yield name


class PrefixEngine(PreemptingEngine):
    def __init__(self, runner, settings):
        super().__init__(runner, settings)
        self.found = {}
        self.name = [None] * settings.num_blocks
        self.hits = [0] * settings.num_blocks

    def reuse(self, seq):
        for name in names(seq.tokens[:-1], self.settings.block_size):
            block = self.found.get(name)
            if block is None or self.name[block] != name:
                return
            self.hits[block] += 1
            seq.block_table.append(self.blocks.hold(block))
            seq.computed += self.settings.block_size

    def computed(self, seq, count):
        if seq.computed < len(seq.request.prompt):
            known = seq.request.prompt[: seq.computed + count]
            for block, name in zip(seq.block_table, names(known, self.settings.block_size)):
                self.found[name] = block
                self.name[block] = name
        super().computed(seq, count)

    def new_block(self):
        block = min(self.blocks.free, key=lambda b: (self.name[b] is not None, self.hits[b]))
        self.name[block] = None
        self.hits[block] = 0
        return self.blocks.hold(block)
