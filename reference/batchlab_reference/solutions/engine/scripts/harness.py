"""Calls an engine's parts on the given cases, and says what they did. It holds no right answer."""

import os
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from batchlab_reference.engine.model import Array, Config, Expert, Model, random_model
from batchlab_reference.engine.request import Request, Settings

Json = dict[str, Any]
_PATIENCE = 400
_OURS = ("harness", "model", "slow", "request", "runner", "clock", "serving", "device")


def run(job: Json) -> list[Json]:
    """A reply for each case, up to the first that raises an exception."""
    module, _, name = job["subject"].partition(".")
    source, replies = __import__(module), []
    use: Callable[[Any, Model, Json, Json], None] = globals()[job["use"]]
    for case in job["cases"]:
        model = random_model(Config(**job["config"]), job["seed"], case.get("dtype", "float64"))
        reply: Json = {}
        replies.append(reply)
        try:
            use(getattr(source, name), model, case, reply)
        except Exception as error:
            reply["error"] = _in_words(error)
            break
    return replies


def run_each(jobs: list[Json]) -> list[list[Json]]:
    return [run(job) for job in jobs]


def cache(kind: Any, model: Model, case: Json, reply: Json) -> None:
    layers = [[np.array(x, case["dtype"]) for x in layer] for layer in case["layers"]]
    caches, outs, start = [kind(model.config) for _ in layers], [], 0
    for count in case["pieces"]:
        given = [[x[start : start + count].copy() for x in layer] for layer in layers]
        outs.append([_like(x[0], own.attend(*x)) for own, x in zip(caches, given, strict=True)])
        start += count
    reply["out"] = np.concatenate(outs, axis=1).ravel().tolist()


def paged(function: Any, model: Model, case: Json, reply: Json) -> None:
    q, k, v, pool = (np.array(case[name], case["dtype"]) for name in ("q", "k", "v", "pool"))
    out = function(model.config, q, k, v, pool, list(case["table"]), case["start"])
    reply |= {"out": _like(q, out).ravel().tolist(), "pool": pool.ravel().tolist()}


def mixture(function: Any, model: Model, case: Json, reply: Json) -> None:
    x, layer, calls = np.array(case["x"], case["dtype"]), model.layers[-1], []

    def counted(number: int) -> Expert:
        def expert(rows: Array) -> Array:
            if np.size(rows):
                calls.append((number, np.size(rows) // x.shape[1]))
            return layer.mlps[number](rows)

        return expert

    experts = [counted(number) for number in range(len(layer.mlps))]
    out = function(x, layer.router, experts, model.config.top_k)
    reply |= {"out": _like(x, out).ravel().tolist(), "calls": calls}


def offloaded(kind: Any, model: Model, case: Json, reply: Json) -> None:
    from batchlab_reference.solutions.repair.scripts.device import Device, quantized

    layer = quantized(model).layers[-1]
    mix = kind(device := Device(layer.mlps))
    steps = (np.array(x, case["dtype"]) for x in case["steps"])
    outs = [_like(x, mix(x, layer.router, layer.mlps, model.config.top_k)) for x in steps]
    reply |= {"out": np.concatenate(outs).ravel().round(4).tolist(), "events": device.events}


def traffic(kind: Any, model: Model, case: Json, reply: Json) -> None:
    # Imported here, because the runner needs files that the functions above do without.
    from batchlab_reference.engine.serving import TimedRunner, serve

    settings = Settings(**case["settings"])
    requests = [
        Request(**one | {"prompt": list(one["prompt"]), "stop_tokens": tuple(one["stop_tokens"])})
        for one in case["requests"]
    ]
    runner = TimedRunner(model, settings)
    reply |= {"steps": runner.steps, "next_tokens": runner.next_tokens, "outputs": []}
    reply["outputs"].extend(serve(kind(runner, settings), runner, requests, _PATIENCE))


def _like(given: Array, out: Any) -> Array:
    if np.shape(out) != given.shape:
        got = "None" if out is None else f"the shape {np.shape(out)}"
        raise ValueError(f"it returned {got}, and not an array of the shape {given.shape}")
    return np.array(out, float)


def _in_words(error: Exception) -> str:
    place = ""
    for frame in traceback.extract_tb(error.__traceback__):
        folder, name = os.path.split(os.path.abspath(frame.filename))
        if os.path.realpath(folder) == os.path.realpath(".") and name[:-3] not in _OURS:
            place = f" at line {frame.lineno} of {name}"
    if isinstance(error, NotImplementedError):
        return f"is not written yet: it raises NotImplementedError{place}"
    return f"crashed{place}: {type(error).__name__}: {str(error)[:200]}".rstrip(". :")
