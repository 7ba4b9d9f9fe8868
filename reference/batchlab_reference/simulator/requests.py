"""What a server is asked to do."""

from collections.abc import Hashable, Sequence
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
