"""Continuous batching. A request leaves when it ends, and another takes its place at once."""

from collections import deque

from batchlab_reference.engine.request import Chunk, Request, Sequence, Settings
from batchlab_reference.engine.runner import Runner

Batch = dict[Sequence, int]
"""How many tokens of each sequence a step computes."""


class Engine:
    def __init__(self, runner: Runner, settings: Settings) -> None:
        self.runner, self.settings = runner, settings
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        """In the order of admission."""
        self.free = deque(range(settings.num_blocks))

    def add(self, request: Request) -> None:
        self.waiting.append(Sequence(request))

    def step(self) -> dict[int, list[int]]:
        """Run the model once. Returns the output of each request that ended, by its id."""
        batch = self.schedule()
        self.allocate(batch)
        if not batch:
            return {}
        next_tokens = self.runner.run([self.chunk(seq, count) for seq, count in batch.items()])
        ended = {}
        for (seq, count), token in zip(batch.items(), next_tokens, strict=True):
            self.advance(seq, count, token)
            if seq.request.ends_with(seq.output):
                self.running.remove(seq)
                self.release(seq)
                ended[seq.request.id] = seq.output
        return ended

    def schedule(self) -> Batch:
        while self.admit():
            pass
        return {seq: seq.pending for seq in self.running}

    def admit(self) -> Sequence | None:
        """Move one sequence from `waiting` to `running`, if there is room for it."""
        if not self.waiting or len(self.running) >= self.settings.max_num_seqs:
            return None
        seq = self.waiting[0]
        if not self.fits(seq):
            return None
        self.waiting.remove(seq)
        self.running.append(seq)
        return seq

    def fits(self, seq: Sequence) -> bool:
        """Whether the pool has room for it. This engine counts on a pool that is large enough."""
        return True

    def allocate(self, batch: Batch) -> None:
        """Give each sequence the blocks that its tokens in this step will be stored in."""
        for seq, count in batch.items():
            while len(seq.block_table) < self.settings.blocks_for(seq.computed + count):
                seq.block_table.append(self.take_block())

    def take_block(self) -> int:
        return self.free.popleft()

    def release(self, seq: Sequence) -> None:
        self.free.extend(seq.block_table)
        seq.block_table = []

    def chunk(self, seq: Sequence, count: int) -> Chunk:
        tokens = seq.tokens[seq.computed : seq.computed + count]
        return Chunk(seq.request.id, tokens, seq.computed, seq.block_table)

    def advance(self, seq: Sequence, count: int, token: int) -> None:
        seq.computed += count
        if not seq.pending:  # In the middle of a prompt, the next token is known already.
            seq.tokens.append(token)
