"""Serves a complaint's traffic, and prints the log: `python reproduce.py complaint-1.json`."""

import json
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from batchlab_reference.engine.model import Config, Model, random_model
from batchlab_reference.engine.prefix import PrefixEngine
from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.engine.serving import TimedRunner, serve
from batchlab_reference.solutions.repair.scripts.device import Device, quantized
from batchlab_reference.solutions.repair.scripts.offload import OffloadedExperts


class Run(NamedTuple):
    model: Model
    requests: list[Request]
    outputs: dict[int, list[int]]
    """Of the requests that ended."""
    runner: TimedRunner
    device: Device

    def figures(self) -> dict[str, float]:
        """The work that it took, and the longest wait between two tokens of one reply."""
        times: dict[int, list[float]] = {request.id: [] for request in self.requests}
        prompts = {request.id: len(request.prompt) for request in self.requests}
        for chunks, now_ms in zip(self.runner.steps, self.runner.ends_ms, strict=True):
            for id, tokens, start, _ in chunks:
                if start + len(tokens) == prompts[id] + len(times[id]):
                    times[id].append(now_ms)
        gaps = [later - earlier for own in times.values() for earlier, later in pairwise(own)]
        return {
            "steps": len(self.runner.steps),
            "tokens_computed": sum(len(c.tokens) for chunks in self.runner.steps for c in chunks),
            "longest_gap_ms": max(gaps, default=0),
        }


def read(name: str) -> dict[str, Any]:
    return dict(json.loads((Path(__file__).parent / name).read_text()))


def run(traffic: dict[str, Any], lane: bool = True) -> Run:
    """The whole server, as it is deployed."""
    model = quantized(random_model(Config(**traffic["config"]), traffic["seed"]))
    settings, device = Settings(**traffic["settings"]), Device(model.layers[-1].mlps)
    runner = TimedRunner(model, settings, OffloadedExperts(device, lane))
    requests = [Request(**request) for request in traffic["requests"]]
    outputs = dict(serve(PrefixEngine(runner, settings), runner, requests, patience=300))
    return Run(model, requests, outputs, runner, device)


def log(traffic: dict[str, Any]) -> Iterator[str]:
    for lane in traffic["lanes"]:
        served = run(traffic, lane)
        ends_ms = served.runner.ends_ms
        yield f"start: {Settings(**traffic['settings'])}, CPU lane {'on' if lane else 'off'}"
        for number, chunks in enumerate(served.runner.steps, 1):
            shown = (f"#{id} [{at}:{at + len(new)}] in {table}" for id, new, at, table in chunks)
            yield f"step {number} ends at {ends_ms[number - 1]} ms: {', '.join(shown)}"
        for id, prompt, _, _, arrival_ms in served.requests:
            reply = served.outputs.get(id, "no reply")
            yield f"request {id} came at {arrival_ms} ms: {prompt} -> {reply}"
        kinds = [kind for kind, _ in served.device.events]
        yield "gpu: " + ", ".join(f"{k}={kinds.count(k)}" for k in ("launch", "upload", "prefetch"))
        yield "total: " + ", ".join(f"{name}={value:g}" for name, value in served.figures().items())


if __name__ == "__main__":
    names = sys.argv[1:] or sorted(p.name for p in Path(__file__).parent.glob("complaint-*.json"))
    for name in names:
        print(*log(read(name)), sep="\n")
