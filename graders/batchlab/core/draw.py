"""Seeded random numbers that stay the same in every release of Python.

Python guarantees only the sequence of `Random.random`, so every method is built on that.
"""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Draw:
    def __init__(self, *seed: object) -> None:
        self._next = random.Random(" ".join(map(str, seed))).random

    def uniform(self, least: float, most: float) -> float:
        return least + (most - least) * self._next()

    def whole(self, least: int, most: int) -> int:
        """Both ends included."""
        return least + int((most - least + 1) * self._next())

    def seed(self) -> int:
        """One that is too large to be found by trying them all."""
        return sum(self.whole(0, 2**32 - 1) << shift for shift in (0, 32, 64))

    def chance(self, share: float = 0.5) -> bool:
        return self._next() < share

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.whole(0, len(choices) - 1)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self._next())
