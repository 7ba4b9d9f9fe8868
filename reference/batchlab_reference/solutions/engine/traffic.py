"""The traffic that an engine is judged on: every feature of the handout, crossed at random.

The seeds are fixed and public, so a mark depends on the engine alone. No case goes beyond what the
handout promises, and `as_promised` is the one place that knows how large a pool must be.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, count
from typing import TypeVar
from zlib import crc32

from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.solutions.engine import cases
from batchlab_reference.solutions.engine.cases import VOCAB, Case
from batchlab_reference.solutions.engine.rules import Draw

T = TypeVar("T")

TOKENS = (0, 1, 2, 11, 12, 21)
"""So few that stops and equal blocks are common. Their digits run together, and one is falsy."""
_ALIKE = (([1, 12], [11, 2]), ([1, 21], [12, 1]), ([2, 11], [21, 1]), ([1, 11], [11, 1]))
_OTHER = 7
"""No reply holds it."""
LATER_MS = 100_000
"""After this long, everything earlier has ended."""
_NO_BUDGET = 4096


class Seeded:
    """Built on `random()` alone, whose numbers are the same in every release of Python."""

    def __init__(self, *seed: object) -> None:
        self._next = random.Random(repr(seed)).random

    def whole(self, least: int, most: int) -> int:
        return least + int((most - least + 1) * self._next())

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(len(choices) * self._next())]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self._next())


def alone(request: Request) -> list[int]:
    """The oracle: the output that the stand-in model gives a request that has it to itself."""
    names = list(accumulate(request.prompt, _after, initial=0))
    output: list[int] = []
    while not request.ends_with(output):
        output.append(TOKENS[sum(names) % len(TOKENS)])
        names.append(_after(names[-1], output[-1]))
    return output


def _after(history: int, token: int) -> int:
    return crc32(b"%d," % token, history)


def as_promised(step: int, case: Case, reserve: int = 0) -> Case:
    """With ids in the order of arrival, and limits that are raised to what the step promises."""
    requests = sorted(case.requests, key=lambda request: request.arrival_ms)
    blocks, size, places, budget = case.settings
    needs = [case.settings.blocks_for(len(r.prompt) + r.max_new_tokens) for r in requests]
    spare = places + 1 + reserve
    if step in (5, 6):
        least = max(needs)
    elif step == 8:
        waves: dict[float, int] = defaultdict(int)
        for request, need in zip(requests, needs, strict=True):
            waves[request.arrival_ms // LATER_MS] += need
        least = max(waves.values()) + spare
    else:
        least = sum(sorted(needs)[-places:]) + spare
    budget = _NO_BUDGET if step == 3 else max(budget, places + 1)
    return case._replace(
        settings=Settings(max(blocks, least), size, places, budget),
        requests=[request._replace(id=id) for id, request in enumerate(requests)],
    )


@cache
def public(step: int, reserve: int = 0) -> list[Case]:
    """From the smallest up, and then the heavy traffic. `reserve` is an exam's."""
    mixed = generated(step, Seeded("mixed", step), 300, reserve)
    mixed.sort(key=lambda case: sum(len(r.prompt) + r.max_new_tokens for r in case.requests))
    # In blocks of one slot, a fault is harder to see.
    mixed.sort(key=lambda case: case.settings.block_size == 1)
    heavy = _HEAVY[step](Seeded("heavy", step))
    return mixed + [as_promised(step, case, reserve) for case in heavy]


def secret(step: int, draw: Draw, reserve: int = 0) -> Case:
    """So that stored steps cannot pass. Its tokens are drawn, and change nothing of a schedule."""
    requests = [
        Request(0, [first, *_any_tokens(draw, 3 + 2 * n)], 2 + n)
        for n, first in enumerate(draw.shuffled(range(VOCAB))[:3])
    ]
    return as_promised(step, Case("three requests", Settings(32, 4, 2, 8), requests), reserve)


def generated(step: int, draw: Draw, number: int, reserve: int = 0) -> list[Case]:
    return [_mixed(step, draw, reserve, n) for n in range(number)]


def _mixed(step: int, draw: Draw, reserve: int, number: int) -> Case:
    """Most are tiny. One in 20 has large sizes, and one many requests, which shows slow leaks."""
    is_large, is_long = number % 20 == 19, number % 20 == 9
    size = draw.pick((3, 5, 8, 16) if is_large else (1, 2, 2, 2, 3, 4))
    places = draw.whole(1, 10) if is_large else draw.pick((1, 2, 2, 3, 3, 4))
    budget = places + draw.pick((7, 16, 40, 90, 300) if is_large else (1, 1, 2, 3, 5, 8, 13, 40))
    requests = _requests(draw, size, 30 if is_long else draw.whole(1, 12 if is_large else 8))
    if step in (3, 4) and draw.whole(0, 1):
        # A last crowd needs all that the pool promises.
        longest = max(len(r.prompt) + r.max_new_tokens for r in requests)
        requests += [Request(0, [_OTHER] * max(1, longest - 3), 3, (), 9 * LATER_MS)] * places
    case = Case("generated traffic", Settings(1, size, places, budget), requests)
    case = as_promised(step, case, reserve)
    if step in (3, 4):
        return case
    blocks = case.settings.num_blocks
    if step != 8:
        blocks += draw.pick((0, 0, 0, 1, 1, 2, 3, blocks, 3 * blocks, 60))
    if (room := size * (blocks - (places + 1 + reserve) * (step == 8))) <= 20 * budget:
        # A last request needs every block that is promised, so that a leak shows from outside.
        requests.append(Request(0, [_OTHER] * (room - 1), 1, (), 9 * LATER_MS))
    settings = case.settings._replace(num_blocks=blocks)
    return as_promised(step, case._replace(settings=settings, requests=requests))


def _requests(draw: Draw, size: int, number: int) -> list[Request]:
    def tokens(length: int) -> list[int]:
        return [draw.pick(TOKENS) for _ in range(length)]

    # Blocks that a careless hash takes for the same.
    rest = tokens(size)
    stock = [(rest[2:] + pair)[-size:] for pair in draw.pick(_ALIKE)]
    stock.append(draw.pick((rest, draw.shuffled(stock[0]))))
    gaps = draw.pick(((0,), (0, 0, 9, 20), (0, 0, 0, 9, 17, 30, 60, 1000), (0, 1000, 1000)))
    requests: list[Request] = []
    now = 0
    for _ in range(number):
        if requests and draw.whole(0, 1):
            earlier = draw.pick(requests)
            prompt = (earlier.prompt + alone(earlier) * draw.whole(0, 1))[: 6 * size + 4]
            at = draw.whole(0, len(prompt) - 1)
            prompt = draw.pick(
                (
                    prompt,
                    prompt + tokens(draw.whole(1, size + 1)),
                    prompt[: at + 1],
                    prompt[:at] + tokens(1) + prompt[at + 1 :],
                )
            )
        else:
            prompt = [token for _ in range(draw.whole(0, 3)) for token in draw.pick(stock)]
            prompt += tokens(draw.whole(not prompt, size))
        stops = tuple(sorted(set(tokens(draw.pick((0, 0, 0, 1, 1, 2))))))
        new = draw.pick(
            (1, 2, 3, size + 1, draw.whole(1, 2 * size + 4), 3 * size * bool(stops) + 4)
        )
        requests.append(Request(0, prompt, new, stops, now))
        now += draw.pick(gaps)
    return requests


def _any_tokens(draw: Draw, length: int) -> list[int]:
    return [draw.whole(0, VOCAB - 1) for _ in range(length)]


def _long_and_wide(draw: Draw, places: int) -> Iterator[Case]:
    """Past the sizes at which a constant in the code, or a short hash, still does."""
    long = [Request(0, _any_tokens(draw, length), new) for length, new in ((600, 3), (5, 140))]
    yield Case("a long prompt and a long reply", Settings(400, 4, 2, 100), long)
    many = [Request(0, _any_tokens(draw, 3), 1) for _ in range(300)]
    yield Case("300 different prompts", Settings(700, 2, places, 400), many)


def _batching(draw: Draw) -> Iterator[Case]:
    yield from _long_and_wide(draw, 70)
    yield cases.batching(draw)[-1]._replace(measured="steps")


def _chunked(draw: Draw) -> Iterator[Case]:
    yield from _long_and_wide(draw, 70)
    yield cases.chunked(draw)[-1]


def _pressure(draw: Draw) -> Iterator[Case]:
    yield from _long_and_wide(draw, 20)
    for size, budget in ((4, 16), (2, 8), (8, 32)):
        # The long prompt fits only in a pool that is all but empty, and its first chunks always do.
        requests = [
            Request(0, _any_tokens(draw, 5 * size), 12 * size + 10),
            Request(0, _any_tokens(draw, 25 * size), 2, (), 60),
        ]
        title = "a long prompt beside a long reply"
        yield Case(title, Settings(28, size, 4, budget), requests, "waste")
    for _ in range(2):
        yield cases.preemption(draw)[-1]._replace(measured="waste")


def _system_prompts(draw: Draw) -> Iterator[Case]:
    yield from _pressure(draw)
    # In these pools nearly every new block evicts another, and each system prompt the one before.
    for size, length, budget, crowd in ((4, 66, 24, 1), (3, 60, 128, 4)):
        one, other = _any_tokens(draw, length), _any_tokens(draw, length)
        requests, times = [], count(0, 1000)
        for system in (one, other, one):
            for together in (1, *[crowd] * (32 // crowd)):
                at = next(times)
                requests += [
                    Request(0, system + _any_tokens(draw, draw.whole(0, 2)), new, (), at)
                    for new in (draw.pick((1, 1, size + 1)) for _ in range(together))
                ]
        settings = Settings(length // size + 4 + 2 * crowd, size, 4, budget)
        yield Case("system prompts in a small pool", settings, requests, "prefill")
    yield cases.prefix(draw)[-1]._replace(measured="prefill")


def _bursts(draw: Draw) -> Iterator[Case]:
    yield from _long_and_wide(draw, 20)
    yield cases.bursts(draw)[-1]._replace(measured="targets")


_HEAVY: dict[int, Callable[[Draw], Iterator[Case]]] = {
    3: _batching,
    4: _chunked,
    5: _pressure,
    6: _system_prompts,
    8: _bursts,
}
