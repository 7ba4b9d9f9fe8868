"""What a server is asked to do."""

from typing import NamedTuple


class Request(NamedTuple):
    prompt_tokens: int
    output_tokens: int


Requests = tuple[Request, ...]
