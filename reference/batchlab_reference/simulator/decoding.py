"""The sequences that are past their prompts.

Each gains one token a step, so they share one clock, and simulating a step takes the same time for
any size of batch. A sequence's own counts are brought up to date when it leaves.
"""

from heapq import heappop, heappush

from batchlab_reference.simulator.sequence import SequenceState


class Decoding:
    def __init__(self, block_size: int) -> None:
        self.seqs: dict[SequenceState, int] = {}
        """For each sequence, the clock less its computed tokens."""
        self.context_tokens = 0
        self._clock = 0
        self._block_size = block_size
        # How many sequences start a block at each value of the clock, modulo the block size.
        self._block_starts = [0] * block_size
        self._ends: list[tuple[int, int, SequenceState]] = []
        self._joined = 0

    def add(self, seq: SequenceState) -> None:
        origin = self.seqs[seq] = self._clock - seq.computed
        self.context_tokens += seq.computed
        self._block_starts[origin % self._block_size] += 1
        self._joined += 1
        heappush(self._ends, (origin + seq.final_tokens - 1, self._joined, seq))

    def remove(self, seq: SequenceState) -> None:
        origin = self.seqs.pop(seq)
        seq.computed = self._clock - origin
        seq.tokens = seq.computed + 1
        self.context_tokens -= seq.computed
        self._block_starts[origin % self._block_size] -= 1

    def computed(self, seq: SequenceState) -> int:
        return self._clock - self.seqs[seq]

    def new_blocks(self, steps: int) -> int:
        """The KV blocks that the next steps will start."""
        first = self._clock % self._block_size
        if steps == 1:
            return self._block_starts[first]
        rounds, rest = divmod(steps, self._block_size)
        return rounds * len(self.seqs) + sum((self._block_starts * 2)[first : first + rest])

    def steps_to_next_end(self) -> int:
        while True:
            end, _, seq = self._ends[0]
            if self.seqs.get(seq) == end - seq.final_tokens + 1:
                return end - self._clock
            heappop(self._ends)  # Left behind by a sequence that was preempted.

    def advance(self, steps: int) -> list[SequenceState]:
        """Give each sequence `steps` tokens, and remove those that are then done."""
        self._clock += steps
        self.context_tokens += steps * len(self.seqs)
        done = []
        while self.seqs and self._ends[0][0] <= self._clock and not self.steps_to_next_end():
            done.append(heappop(self._ends)[2])
            self.remove(done[-1])
        return done
