"""What happened in a run. It may be the run of a broken engine, so nothing here need add up."""

from collections.abc import Sequence
from typing import NamedTuple


class Request(NamedTuple):
    id: int
    arrival_ms: float
    prompt_tokens: int
    first_token_ms: float | None = None
    last_token_ms: float | None = None
    """The time of the token that ended it, or None if it never ended."""
    missed: Sequence[str] = ()
    """A sentence for each target that it missed, with the figures and the cause if it is known."""
    tokens: Sequence[int] = ()
    """The prompt and then the output. With these, the pool shows the token in each slot."""
    replica: int | None = None
    refused: bool = False


class Chunk(NamedTuple):
    """One request's share of a step."""

    request: int
    start: int
    """The position of its first token in the request."""
    tokens: int
    blocks: Sequence[int] = ()
    """The request's block table, if the engine names its blocks."""
    cached: int = 0
    """How many tokens before `start` it took from the prefix cache in this step."""
    steps: int = 1
    """A decode may stand for this many in a row, in the next steps of its replica."""


class Step(NamedTuple):
    start_ms: float
    end_ms: float
    chunks: Sequence[Chunk]
    preempted: Sequence[int] = ()
    """Those who lost their blocks for this step. This may be left out: a request that goes back
    to an earlier position is drawn as preempted since it last ran."""
    used_blocks: int | None = None
    """For an engine that counts its blocks and does not name them."""
    replica: int | None = None


class Fault(NamedTuple):
    message: str
    step: int | None = None
    """Counted from 1. None, or a step that never ran, marks the end of the run."""
    request: int | None = None
    block: int | None = None
    position: int | None = None
    """The position in the request whose slot or token was wrong."""
    leaked: Sequence[int] = ()
    """The blocks that no request uses, and that the engine has not freed."""


class Run(NamedTuple):
    title: str
    requests: Sequence[Request]
    steps: Sequence[Step]
    """In the order in which they began. A faulty step is included, as the engine gave it."""
    num_blocks: int | None
    """In each replica's pool, or None if the pool has no limit."""
    block_size: int
    fault: Fault | None = None
    notes: Sequence[str] = ()
    """Sentences for the top of the page, such as the settings and the latency targets."""
    token_budget: int | None = None
    """A step with more tokens than this is marked."""
