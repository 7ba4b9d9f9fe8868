"""A request inside the engine."""

from collections.abc import Sequence

from batchlab_reference.simulator.requests import Request


class Job:
    __slots__ = (
        "computed",
        "final_tokens",
        "index",
        "preemptions",
        "prefix",
        "prompt_tokens",
        "shared_blocks",
        "tokens",
    )

    def __init__(self, index: int, request: Request, prefix: Sequence[int] = ()) -> None:
        self.index = index
        self.prompt_tokens = request.prompt_tokens
        self.final_tokens = request.prompt_tokens + request.output_tokens
        self.tokens = request.prompt_tokens
        """The prompt and the output so far. The next token comes when `computed` catches up."""
        self.computed = 0
        """The tokens whose KV is in the cache."""
        self.prefix = prefix
        """The names of the prompt's first blocks, as far as other requests have them too."""
        self.shared_blocks = 0
        """How many of those it holds, or held when it was preempted."""
        self.preemptions = 0
