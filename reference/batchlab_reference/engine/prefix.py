"""Prefix caching. Requests that begin alike share the blocks of that beginning.

A block's keys and values depend on every token before it, so its hash covers its parent's. A free
block keeps its contents, and can be found until it is taken for something else.
"""

from collections import Counter
from hashlib import sha256

from batchlab_reference.engine.preemption import PreemptingEngine
from batchlab_reference.engine.request import Sequence, Settings
from batchlab_reference.engine.runner import Runner


class PrefixEngine(PreemptingEngine):
    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        self.users: Counter[int] = Counter()
        self.block_of: dict[bytes, int] = {}
        self.hash_of: dict[int, bytes] = {}

    def hashes(self, tokens: list[int]) -> list[bytes]:
        """One for each whole block."""
        size, parent, found = self.settings.block_size, b"", []
        for end in range(size, len(tokens) + 1, size):
            parent = sha256(parent + repr(tokens[end - size : end]).encode()).digest()
            found.append(parent)
        return found

    def admit(self) -> Sequence | None:
        if seq := super().admit():
            seq.block_table = self.cached_blocks(seq)
            seq.computed = len(seq.block_table) * self.settings.block_size
            for block in seq.block_table:
                if not self.users[block]:
                    self.free.remove(block)
                self.users[block] += 1
        return seq

    def cached_blocks(self, seq: Sequence) -> list[int]:
        blocks = []
        # The last token is always computed, as the next one comes from its logits.
        for key in self.hashes(seq.tokens[:-1]):
            if key not in self.block_of:
                break
            blocks.append(self.block_of[key])
        return blocks

    def advance(self, seq: Sequence, count: int, token: int) -> None:
        size, before = self.settings.block_size, seq.computed
        super().advance(seq, count, token)
        if seq.computed // size > before // size:  # It has filled a block.
            keys = self.hashes(seq.tokens[: seq.computed])
            for key, block in zip(keys, seq.block_table, strict=False):
                if key not in self.block_of:
                    self.block_of[key], self.hash_of[block] = block, key

    def take_block(self) -> int:
        block = super().take_block()
        if block in self.hash_of:
            del self.block_of[self.hash_of.pop(block)]
        self.users[block] = 1
        return block

    def release(self, seq: Sequence) -> None:
        # From the end, so that the beginning, which more requests share, is kept longest.
        for block in reversed(seq.block_table):
            self.users[block] -= 1
            if not self.users[block]:
                self.free.append(block)
        seq.block_table = []
