"""Step 3: the longest allowed reply starts first. `Blocks` and `fill` serve the later steps too."""

from request import Chunk, Sequence


class Blocks:
    """A stack of free blocks, and a count of each block's users."""

    def __init__(self, count):
        self.free = list(range(count))
        self.users = [0] * count

    def hold(self, block):
        if not self.users[block]:
            self.free.remove(block)
        self.users[block] += 1
        return block

    def drop(self, block):
        self.users[block] -= 1
        if not self.users[block]:
            self.free.append(block)


def fill(batch, seqs, limit):
    """Add to the batch as much of each sequence as the limit allows."""
    for seq in seqs:
        room = limit - sum(batch.values())
        if room >= 1:
            batch[seq] = min(room, seq.pending)


class Engine:
    def __init__(self, runner, settings):
        self.runner, self.settings = runner, settings
        self.blocks = Blocks(settings.num_blocks)
        self.waiting, self.running = [], []

    def add(self, request):
        self.waiting.append(Sequence(request))

    def priority(self, seq):
        return -seq.request.max_new_tokens

    def fits(self, seq):
        return True

    def start(self, seq):
        self.waiting.remove(seq)
        self.running.append(seq)

    def newcomers(self):
        for seq in sorted(self.waiting, key=self.priority):
            if len(self.running) != self.settings.max_num_seqs and self.fits(seq):
                self.start(seq)
                yield seq

    def pick(self):
        return {seq: seq.pending for seq in [*self.running, *self.newcomers()]}

    def new_block(self):
        return self.blocks.hold(self.blocks.free[-1])

    def grow(self, seq, count):
        while len(seq.block_table) * self.settings.block_size < seq.computed + count:
            seq.block_table.append(self.new_block())

    def reserve(self, batch):
        for seq, count in batch.items():
            self.grow(seq, count)

    def stop(self, seq):
        self.running.remove(seq)
        while seq.block_table:
            self.blocks.drop(seq.block_table.pop())
        seq.computed = 0

    def computed(self, seq, count):
        seq.computed += count

    def step(self):
        batch = self.pick()
        self.reserve(batch)
        order = sorted(batch, key=lambda seq: -batch[seq])
        chunks = [
            Chunk(s.request.id, s.tokens[s.computed :][: batch[s]], s.computed, s.block_table[:])
            for s in order
        ]
        for seq, token in zip(order, self.runner.run(chunks)):
            self.computed(seq, batch[seq])
            if not seq.pending:
                seq.tokens.append(token)
        ended = [seq for seq in order if seq.request.ends_with(seq.output)]
        for seq in ended:
            self.stop(seq)
        return {seq.request.id: seq.output for seq in ended}
