"""Tries your code on examples.json, beside the slow way. `python demo.py 4` tries only step 4."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from batchlab_reference.engine.clock import TPOT_MS, TTFT_MS
from batchlab_reference.engine.model import Array, Attend, Config, Model, random_model
from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.engine.slow import attention, logits, mix

ENGINES = {
    "3": ("batching", "Engine"),
    "4": ("chunked", "ChunkedEngine"),
    "5": ("preemption", "PreemptingEngine"),
    "6": ("prefix", "PrefixEngine"),
    "8": ("policy", "PolicyEngine"),
}
TOKENS = [(7 * n + 3) % 50 for n in range(20)]


def try_logits(step: str, model: Model) -> bool:
    config = model.config
    if step == "7":
        own = import_module("experts").mix
        hidden = model.forward(TOKENS, lambda _, q, k, v: attention(config, q, k, v), own)
    else:
        caches = [import_module("attention").KVCache(config) for _ in model.layers]
        pools = np.zeros((config.layers, 2, 8, 4, config.kv_heads, config.head_dim))

        def attend_from(start: int) -> Attend:
            def attend(layer: int, q: Array, k: Array, v: Array) -> Any:
                if step == "1":
                    return caches[layer].attend(q, k, v)
                paged = import_module("paged").paged_attention
                return paged(config, q, k, v, pools[layer], [6, 2, 7, 0, 3], start)

            return attend

        pieces = [(0, 5), (5, 6), (6, 7), (7, 19), (19, 20)]
        hidden = np.concatenate(
            [model.forward(TOKENS[a:b], attend_from(a), mix) for a, b in pieces]
        )
    off = np.abs(model.logits(hidden) - logits(model, TOKENS)).max(axis=1)
    wrong = np.flatnonzero(~(off < 1e-3))
    print(f"  The logits are off by at most {off.max():.1e}.")
    if len(wrong):
        print(f"  WRONG, first at position {wrong[0]}.")
    return not len(wrong)


def try_traffic(step: str, model: Model, case: dict[str, Any]) -> bool:
    from batchlab_reference.engine.serving import TimedRunner, serve

    settings, requests = Settings(**case["settings"]), [Request(**r) for r in case["requests"]]
    runner, (module, name) = TimedRunner(model, settings), ENGINES[step]
    print(f"\n  {case['title']}: {settings}")
    try:
        engine = getattr(import_module(module), name)(runner, settings)
        outputs = dict(serve(engine, runner, requests))
    finally:
        for number, chunks in enumerate(runner.steps[:40] if len(requests) <= 5 else [], 1):
            shown = (f"#{id} [{at}:{at + len(new)}] in {table}" for id, new, at, table in chunks)
            print(f"    step {number:2}: {',  '.join(shown)}")
    sizes = [sum(len(chunk.tokens) for chunk in chunks) for chunks in runner.steps]
    print(f"    {len(sizes)} steps and {sum(sizes)} tokens, at most {max(sizes, default=0)} a step")
    if step == "8":
        print_latency(requests, runner)
    for request in requests:
        if not (output := outputs.get(request.id)) or not request.ends_with(output):
            print(f"    WRONG: request {request.id} does not end.")
            return False
        scores = logits(model, request.prompt + output[:-1])[-len(output) :]
        if output != (right := scores.argmax(axis=1).tolist()):
            at = next(n for n, token in enumerate(output) if token != right[n])
            print(f"    WRONG: token {at} of request {request.id}'s output should be {right[at]}.")
            return False
    return True


def print_latency(requests: list[Request], runner: Any) -> None:
    times: dict[int, list[float]] = {request.id: [] for request in requests}
    for chunks, now_ms in zip(runner.steps, runner.ends_ms, strict=True):
        for id, new, at, _ in chunks:
            if at + len(new) == len(requests[id].prompt) + len(times[id]):
                times[id].append(now_ms)
    first = [min(times[r.id], default=np.inf) - r.arrival_ms <= TTFT_MS for r in requests]
    later = [max(np.diff(times[r.id]), default=0) <= TPOT_MS for r in requests]
    print(
        f"    Of {len(requests)} requests, {sum(first)} meet the TTFT target, {sum(later)} the "
        f"TPOT target, and {sum(map(min, first, later))} both."
    )


def main() -> None:
    steps = json.loads(Path(__file__).with_name("examples.json").read_text())["steps"]
    if not set(chosen := sys.argv[1:] or steps) <= set(steps):
        sys.exit(f"The steps are {', '.join(steps)}.")
    for step in chosen:
        print(f"Step {step}")
        model = random_model(Config(**steps[step]["config"]), steps[step]["seed"], "float64")
        if step in ENGINES:
            right = all(try_traffic(step, model, case) for case in steps[step]["cases"])
        else:
            right = try_logits(step, model)
        if not right:
            sys.exit(f"Step {step} does not give the slow way's output.")
    print("The output is the slow way's. This demo does not judge the rules about work.")


if __name__ == "__main__":
    main()
