"""How the engine is configured. The names are vLLM's, where it has the setting."""

from typing import Any, NamedTuple

VLLM_VERSION = "0.35"
"""The simulator follows this version's rules, and each result records it."""


class Settings(NamedTuple):
    """The defaults are the labs' engine. Saved sweeps are named by how they differ from them."""

    max_num_seqs: int = 256
    max_num_batched_tokens: int = 2048
    long_prefill_token_threshold: int = 0
    kv_tokens: int | None = None
    block_size: int = 16
    prefix_caching: bool = True
    async_scheduling: bool = True
    """Each step is planned while the one before it runs, so it sees arrivals a step late."""
    max_queue: int | None = None
    """A limit on those waiting."""
    admit_every: int = 1
    """The queue is checked once in this many decode steps."""
    graph_max_tokens: int = 512
    """A step with more tokens than this runs wholly eager."""
    static: bool = False
    """Nobody joins a batch once it has formed."""
    max_num_queued_reqs: int | None = None
    """A limit on those waiting and running together, on all ranks."""
    prefill_schedule_interval: int = 1
    """Beside decodes, only one step in this many takes prompt tokens."""
    data_parallel_size: int = 1
    """The number of ranks. Each is an engine with these slots, budget and KV cache."""
    enable_expert_parallel: bool = False
    """The ranks share the experts, so they step together."""


GPU_DEFAULTS = {
    "a100": Settings(256, 2048, block_size=64),
    "h100": Settings(1024, 8192, block_size=64),
    "h200": Settings(1024, 8192, block_size=64),
    "b200": Settings(1024, 16384, block_size=64, graph_max_tokens=8192),
}
"""Every GPU under 70 GiB gets the A100's."""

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
    "max_num_queued_reqs": (1, _MOST),
    "prefill_schedule_interval": (1, _MOST),
    "data_parallel_size": (1, 64),
}
"""The least and the most for each setting that is a number."""


def as_vllm_would(gpu: str, **chosen: Any) -> Settings:
    """The chosen settings, and what `vllm serve` makes of the rest on this GPU."""
    given = GPU_DEFAULTS[gpu]._replace(**chosen)
    slots, budget = given.max_num_seqs, given.max_num_batched_tokens
    graph = GPU_DEFAULTS[gpu].graph_max_tokens
    if gpu != "b200":
        # Graphs reach twice the slots: at 1, 2 and 4 tokens, at multiples of 8, and from 256 of 16.
        graph = min(2 * slots, graph)
        if graph < budget:
            graph = min(graph, 4) if graph < 8 else graph - graph % (8 if graph < 256 else 16)
    return given._replace(max_num_seqs=min(slots, budget), graph_max_tokens=graph)._replace(
        **chosen
    )
