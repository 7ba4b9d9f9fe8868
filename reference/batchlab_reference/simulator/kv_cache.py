"""Paged KV memory, with prefix caching.

A freed block keeps its contents until it is needed, and the one freed longest ago goes first. Only
blocks that several requests have in common are tracked by name. The rest are just counted.
"""

import sys
from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from batchlab_reference.simulator.requests import Prefixes
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.settings import Settings


class Hit(NamedTuple):
    """The blocks at the start of a sequence that need no computing."""

    shared: int = 0
    own: int = 0
    in_use: int = 0
    """Those of the shared ones that a running sequence holds, which take no more memory."""


_MISS = Hit()


class KVCache:
    def __init__(self, settings: Settings) -> None:
        self.block_size = settings.block_size
        self.capacity = (settings.kv_tokens or sys.maxsize) // self.block_size
        self.free = self.capacity
        self._caching = settings.prefix_caching
        self._can_evict = self._caching and settings.kv_tokens is not None
        self._blank = self.capacity
        self._users: dict[int, int] = {}
        # Freed, oldest first: a shared block, or a number of one sequence's own.
        self._idle: OrderedDict[int | tuple[int, int], int] = OrderedDict()

    def blocks(self, tokens: int) -> int:
        return -(-tokens // self.block_size)

    def look_up(self, seq: SequenceState) -> Hit:
        if not self._caching or not (seq.prefix or seq.preemptions):
            return _MISS
        # The last token is always computed, for its logits.
        most = (seq.tokens - 1) // self.block_size
        shared = in_use = own = 0
        for name in seq.prefix[:most]:
            if name in self._users:
                in_use += 1
            elif name not in self._idle:
                break
            shared += 1
        if seq.preemptions and shared == seq.shared_blocks:
            filled = min(seq.computed // self.block_size, most) - shared
            own = min(self._idle.get((seq.index, seq.preemptions - 1), 0), filled)
        return Hit(shared, own, in_use)

    def claim(self, seq: SequenceState, hit: Hit) -> None:
        for name in seq.prefix[: hit.shared]:
            self._hold(name)
        if hit.own:
            self._idle[seq.index, seq.preemptions - 1] -= hit.own
            self.free -= hit.own
        seq.shared_blocks = hit.shared
        seq.computed = (hit.shared + hit.own) * self.block_size

    def allocate(self, blocks: int) -> None:
        self.free -= blocks
        if not self._can_evict:
            return
        self._blank -= blocks
        while self._blank < 0:
            oldest = next(iter(self._idle))
            if self._idle[oldest] > -self._blank:
                self._idle[oldest] += self._blank
                self._blank = 0
            else:
                self._blank += self._idle.pop(oldest)

    def publish(self, seq: SequenceState) -> None:
        """Let others find the blocks that it has filled. Copies of one block are merged."""
        for name in seq.prefix[seq.shared_blocks : seq.computed // self.block_size]:
            seq.shared_blocks += 1
            if name in self._users or name in self._idle:
                self._hold(name)
                self.free += 1
                self._blank += 1
            else:
                self._users[name] = 1

    def release(self, seq: SequenceState) -> None:
        """Free the sequence's blocks from its end, so that its beginning is kept longest."""
        own = self.blocks(seq.computed) - seq.shared_blocks
        self.free += own
        if self._can_evict:
            self._idle[seq.index, seq.preemptions] = own
        for name in reversed(seq.prefix[: seq.shared_blocks]):
            self._users[name] -= 1
            if not self._users[name]:
                del self._users[name]
                self._idle[name] = 1
                self.free += 1

    def _hold(self, name: int) -> None:
        self.free -= self._idle.pop(name, 0)
        self._users[name] = self._users.get(name, 0) + 1


class BlockNames:
    """Names for the blocks that prompts have in common. A name stands for all before it too."""

    def __init__(self, prefixes: Prefixes, block_size: int) -> None:
        self._span, self._block_size = prefixes.tokens_per_id, block_size
        nodes: dict[tuple[int, Hashable], int] = {}
        self._paths: list[list[int]] = []
        for ids in prefixes.ids:
            node = -1
            self._paths.append([node := nodes.setdefault((node, one), len(nodes)) for one in ids])
        self._uses = Counter(node for path in self._paths for node in path)

    def of(self, index: int, prompt_tokens: int) -> list[int]:
        path = [node for node in self._paths[index] if self._uses[node] > 1]
        span, size = self._span, self._block_size
        last_tokens = range(size - 1, min(prompt_tokens, len(path) * span), size)
        return [path[token // span] * span + token % span for token in last_tokens]
