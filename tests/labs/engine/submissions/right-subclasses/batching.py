"""Step 3: continuous batching, first come, first served."""

from collections import deque

from request import Chunk, Sequence

Batch = dict[Sequence, int]


class Engine:
    def __init__(self, runner, settings):
        self.runner, self.settings = runner, settings
        self.waiting = deque()
        self.running = []
        self.free = deque(range(settings.num_blocks))

    def add(self, request):
        self.waiting.append(Sequence(request))

    def step(self):
        batch = self.schedule()
        self.allocate(batch)
        tokens = self.runner.run([self.chunk(seq, count) for seq, count in batch.items()])
        ended = {}
        for (seq, count), token in zip(batch.items(), tokens):
            self.advance(seq, count, token)
            if seq.request.ends_with(seq.output):
                ended[seq.request.id] = seq.output
                self.running.remove(seq)
                self.release(seq)
        return ended

    def schedule(self):
        while self.admit():
            pass
        return {seq: seq.pending for seq in self.running}

    def admit(self):
        if not self.waiting or len(self.running) >= self.settings.max_num_seqs:
            return None
        if not self.fits(self.waiting[0]):
            return None
        self.running.append(self.waiting.popleft())
        return self.running[-1]

    def fits(self, seq):
        return True

    def lacks(self, seq, count):
        return self.settings.blocks_for(seq.computed + count) - len(seq.block_table)

    def allocate(self, batch):
        for seq, count in batch.items():
            for _ in range(self.lacks(seq, count)):
                seq.block_table.append(self.take_block())

    def take_block(self):
        return self.free.popleft()

    def release(self, seq):
        self.free.extend(seq.block_table)
        seq.block_table = []

    def chunk(self, seq, count):
        tokens = seq.tokens[seq.computed : seq.computed + count]
        return Chunk(seq.request.id, tokens, seq.computed, seq.block_table)

    def advance(self, seq, count, token):
        seq.computed += count
        if seq.pending == 0:
            seq.tokens.append(token)
