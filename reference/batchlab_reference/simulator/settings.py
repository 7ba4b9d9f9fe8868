"""How the engine is configured. Names and defaults are vLLM's, where it has the setting."""

from typing import NamedTuple


class Settings(NamedTuple):
    max_num_seqs: int = 256
    max_num_batched_tokens: int = 2048
    long_prefill_token_threshold: int = 0
    kv_tokens: int | None = None
    block_size: int = 16
    prefix_caching: bool = True
    async_scheduling: bool = True
    """Each step is planned while the one before it runs, so it sees arrivals a step late."""
    max_queue: int | None = None
    admit_every: int = 1
    """The queue is looked at once in this many decode steps."""
    graph_max_tokens: int = 512
    """A step with more tokens than this runs wholly eager."""
    static: bool = False
    """Nobody joins a batch once it has formed."""


_MOST = 10**12
BOUNDS = {
    "max_num_seqs": (1, _MOST),
    "max_num_batched_tokens": (1, _MOST),
    "long_prefill_token_threshold": (0, _MOST),
    "kv_tokens": (1, _MOST),
    "block_size": (1, 4096),
    "max_queue": (0, _MOST),
    "admit_every": (1, _MOST),
    "graph_max_tokens": (0, _MOST),
}
"""The least and the most for each setting that is a number."""
