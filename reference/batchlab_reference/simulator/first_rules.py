"""The rules of batchlab's first release, by which a result that names no others is repeated."""

from itertools import count

from batchlab_reference.simulator.kv_cache import KVCache
from batchlab_reference.simulator.policies import PolicyScheduler
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.settings import Settings


class FirstScheduler(PolicyScheduler):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.kv = _FirstCache(settings)

    def _chunk(self, seq: SequenceState, budget: int) -> int:
        """The threshold held for a lone request too."""
        threshold = self.settings.long_prefill_token_threshold or budget
        return min(seq.tokens - seq.computed, threshold, budget)


class _FirstCache(KVCache):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._nobody = count(-1, -1)

    def release(self, seq: SequenceState, cached_tokens: int) -> None:
        """Every full block was kept, and one that was partly filled waited its turn with them."""
        if self._can_evict and (rest := seq.computed % self.block_size):
            self._evict()
            self._keep(next(self._nobody), 1)
            self.free += 1
            seq.computed -= rest
        super().release(seq, seq.computed)
