"""What an engine is asked, what it keeps for each request, and what it hands to the runner."""

from typing import NamedTuple


class Settings(NamedTuple):
    num_blocks: int
    block_size: int
    max_num_seqs: int
    max_num_batched_tokens: int

    def blocks_for(self, tokens: int) -> int:
        return -(-tokens // self.block_size)


class Request(NamedTuple):
    id: int
    prompt: list[int]
    max_new_tokens: int
    stop_tokens: tuple[int, ...] = ()
    arrival_ms: float = 0

    def ends_with(self, output: list[int]) -> bool:
        """Whether this output is complete. A stop token is part of it."""
        return len(output) >= self.max_new_tokens or (
            bool(output) and output[-1] in self.stop_tokens
        )


class Sequence:
    """A request inside the engine."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.tokens = list(request.prompt)
        """The prompt, and then the output so far."""
        self.computed = 0
        """How many of the tokens have their keys and values in the cache."""
        self.block_table: list[int] = []

    @property
    def pending(self) -> int:
        """The tokens to compute before the next one is known. In a decode, it is 1."""
        return len(self.tokens) - self.computed

    @property
    def output(self) -> list[int]:
        return self.tokens[len(self.request.prompt) :]


class Chunk(NamedTuple):
    """One request's share of a step."""

    request_id: int
    tokens: list[int]
    start: int
    """The position of the first of these tokens in its request."""
    block_table: list[int]
    """The blocks of all the request's positions, up to the last of these tokens."""
