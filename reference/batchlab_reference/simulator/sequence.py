"""A request inside the engine, which vLLM calls a sequence."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class SequenceState:
    index: int
    prompt_tokens: int
    final_tokens: int
    tokens: int
    """The prompt and the output so far. The next token comes when `computed` catches up."""
    prefix: Sequence[int]
    """The names of the prompt's first blocks, as far as other requests have them too."""
    computed: int = 0
    """The tokens whose KV is in the cache."""
    prefill_tokens: int = 0
    """Its tokens when it was last admitted."""
    preemptions: int = 0
