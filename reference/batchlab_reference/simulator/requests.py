"""What a server is asked to do, and a request's state while the engine serves it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_TOKENS = 10_000_000


class Request(NamedTuple):
    prompt_tokens: int
    output_tokens: int


Requests = tuple[Request, ...]


class Prefixes(NamedTuple):
    """Which prompts begin alike. Each id names the next `tokens_per_id` tokens of a prompt."""

    ids: Sequence[Sequence[Hashable]]
    tokens_per_id: int


@dataclass(slots=True, eq=False)
class SequenceState:
    """A request inside the engine, which vLLM calls a sequence."""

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
