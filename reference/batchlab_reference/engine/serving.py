"""The loop around an engine: requests arrive, steps run, and a simulated clock moves on."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Protocol

from batchlab_reference.engine.clock import STEP_MS, TOKEN_MS
from batchlab_reference.engine.experts import mix
from batchlab_reference.engine.model import Mix, Model
from batchlab_reference.engine.request import Chunk, Request, Settings
from batchlab_reference.engine.runner import Runner


class AnyEngine(Protocol):
    """All that the loop needs of an engine."""

    def add(self, request: Request) -> None: ...

    def step(self) -> dict[int, list[int]]: ...


class TimedRunner(Runner):
    """A runner that keeps the time, and a copy of every step."""

    def __init__(self, model: Model, settings: Settings, mix: Mix = mix) -> None:
        super().__init__(model, settings, mix)
        self.now_ms = 0.0
        self.steps: list[list[Chunk]] = []
        self.ends_ms: list[float] = []
        self.next_tokens: list[list[int]] = []

    def run(self, chunks: list[Chunk]) -> list[int]:
        chunks = [
            Chunk(int(id), [*map(int, tokens)], int(start), [*map(int, table)])
            for id, tokens, start, table in chunks
        ]
        if not chunks:
            return []
        self.steps.append(chunks)
        self.now_ms += STEP_MS + TOKEN_MS * sum(len(chunk.tokens) for chunk in chunks)
        self.ends_ms.append(self.now_ms)
        self.next_tokens.append(super().run(chunks))
        return list(self.next_tokens[-1])


def serve(
    engine: AnyEngine, runner: TimedRunner, requests: Iterable[Request], patience: int = 1000
) -> Iterator[tuple[int, list[int]]]:
    """Each request's id and output, as it ends. Gives up if none ends in `patience` steps."""
    coming = deque(sorted(requests, key=lambda request: request.arrival_ms))
    inside, tries = set[int](), 0
    while (coming or inside) and tries < patience:
        if not inside:
            runner.now_ms = max(runner.now_ms, coming[0].arrival_ms)
        while coming and coming[0].arrival_ms <= runner.now_ms:
            inside.add(coming[0].id)
            engine.add(coming.popleft())
        if not isinstance(ended := engine.step(), dict):
            raise TypeError("`step` must return a dict, which is empty if no request ended")
        tries = 0 if inside & ended.keys() else tries + 1
        inside -= ended.keys()
        for id, output in ended.items():
            yield int(id), [*map(int, output)]
