"""Workloads on which the honest readings of steps 5, 6 and 8 answer alike, and mistakes do not."""

from collections.abc import Iterable

from batchlab.kit import Draw
from batchlab.labs.batching.workloads import SIZE
from batchlab_reference.simulator.requests import Request, Requests


class Designs:
    """The lengths follow from the secret. Each has 100 requests, as scripts may count on that."""

    def __init__(self, seed: str) -> None:
        draw = Draw(seed, "designed")
        self.long_reply = draw.whole(1950, 2050)
        self.reply = draw.whole(180, 220)
        # Two miss the TTFT target together. One meets it, even in chunks of 512 at 20 ms a step.
        self.big_prompt = draw.whole(2012, 2018)
        # A reply of one token would end in its prefill, which not every script allows for.
        self._short_replies = [draw.whole(2, 4) for _ in range(SIZE)]

    def alike(self, prompt: int, reply: int) -> Requests:
        """The order in which they are served, or drawn, cannot matter."""
        return (Request(prompt, reply),) * SIZE

    def long_replies(self, count: int, tokens: int, first: int = 0) -> Requests:
        """So many in a row hold their slots, and the others take almost no time."""
        return tuple(
            Request(1, tokens if first <= index < first + count else short)
            for index, short in enumerate(self._short_replies)
        )

    def spaced_prompts(self, gap: int) -> Requests:
        """Up to `gap` clients have one big prompt among them at a time, also if the list cycles."""
        return self.big_prompts_at(range(0, SIZE - gap + 1, gap))

    def big_prompts_at(self, places: range) -> Requests:
        """Replies are equal, so that clients who start together stay together."""
        return tuple(
            Request(self.big_prompt if n in places else 1, self.reply) for n in range(SIZE)
        )

    def big_prompts(self, places: Iterable[int], tokens: int) -> Requests:
        """Replies are short and uneven, so that clients often send at the same moment."""
        big = set(places)
        return tuple(
            Request(tokens if index in big else 1, short)
            for index, short in enumerate(self._short_replies)
        )
