"""Drive vLLM's scheduler and the simulator with random workloads, and compare every step.

It needs a Python that has vLLM, but no GPU and no model. `--record FILE` saves the smallest
workloads that preempt, with vLLM's steps, for the tests.
"""

import argparse
import json
import math
import random
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "reference"), str(ROOT / "tests" / "helpers")]

import vllm_engine  # noqa: E402

from batchlab_reference.simulator.settings import Settings  # noqa: E402
from scheduled_steps import COST, first_difference, simulated_steps  # noqa: E402

RECORDED = 50


def random_workload(seed):
    """Most are small and tight, so that every limit binds. One in ten is of a server's size."""
    draw, scale = random.Random(seed), 16 if seed % 10 == 9 else 1
    count, block = draw.randint(2, 24 if scale == 1 else 100), draw.choice([1, 2, 4, 16])
    block = block if scale == 1 else draw.choice([16, 64])
    longest = draw.choice([3, 12, 40]) * (1 if scale == 1 else 5)
    requests = [[draw.randint(1, 50 * scale), draw.randint(1, longest)] for _ in range(count)]
    fits = math.ceil(max(map(sum, requests)) / block) * block
    budget = draw.choice([4, 7, 32, 128]) * scale
    settings = {
        "max_num_seqs": min(budget, draw.choice([1, 3, 8, 8, 64, 64])),
        "max_num_batched_tokens": budget,
        "long_prefill_token_threshold": draw.choice([0, 0, 3, 9]) * scale,
        "kv_tokens": draw.choice([fits, fits + 2 * block, 2 * fits, 3 * fits, count * fits]),
        "block_size": block,
        "prefix_caching": draw.random() < 0.8,
        "async_scheduling": draw.random() < 0.6,
        "prefill_schedule_interval": draw.choice([1, 1, 1, 2, 5]),
    }
    span, most_ids = draw.choice([0, 200, 1500]) * scale, draw.choice([0, 8, 8])
    return {
        "settings": settings,
        "requests": requests,
        "arrivals_ms": [draw.randint(0, span) for _ in requests],
        "prefix_ids": ["".join(draw.choices("aab", k=draw.randint(0, most_ids))) for _ in requests],
        "tokens_per_id": draw.choice([3, 8]) * scale,
    }


def vllm_steps(workload):
    prompts = []
    for index, (length, _) in enumerate(workload["requests"]):
        ids, span = workload["prefix_ids"][index], workload["tokens_per_id"]
        shared = [ord(letter) for letter in ids for _ in range(span)]
        prompts.append((shared + [1000 + index] * length)[:length])
    outputs = [output for _, output in workload["requests"]]
    settings = Settings(**workload["settings"])
    return vllm_engine.run(
        prompts, outputs, workload["arrivals_ms"], settings, lambda n: COST.of(n, 0, 0, False, 0)
    )


def features(workload, steps):
    firsts = {}
    for _, work, _, _ in steps:
        for index, position, tokens in work:
            firsts.setdefault(index, (position, position + tokens))
    lengths = [prompt for prompt, _ in workload["requests"]]
    return {
        "chunking": any(end < lengths[index] for index, (_, end) in firsts.items()),
        "preemption": any(step[2] for step in steps),
        "shared prefixes": any(position for position, _ in firsts.values()),
    }


def skips_a_decode(workload, ours, theirs):
    """The known difference: vLLM's whole budget goes to a prompt that is ahead of a decode."""
    settings, served = workload["settings"], {index for index, _, _ in theirs[1]}
    return (
        settings["prefill_schedule_interval"] > 1
        and sum(tokens for _, _, tokens in theirs[1]) == settings["max_num_batched_tokens"]
        and any(
            index not in served and position >= workload["requests"][index][0]
            for index, position, _ in ours[1]
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--record", type=Path, metavar="FILE")
    options = parser.parse_args()
    counts, lines = Counter({"agree at every step": 0, "steps in those": 0, "differ": 0}), []
    for seed in range(options.first_seed, options.first_seed + options.workloads):
        workload = random_workload(seed)
        ours, theirs = simulated_steps(workload), vllm_steps(workload)
        found, at = features(workload, theirs), first_difference(ours, theirs)
        counts.update({f"with {name}": int(has) for name, has in found.items()})
        if at is None:
            counts.update({"agree at every step": 1, "steps in those": len(theirs)})
            if found["preemption"]:
                record = {"vllm": version("vllm"), "seed": seed, **workload, "steps": theirs}
                lines.append(json.dumps(record, separators=(",", ":")) + "\n")
        elif at < min(len(ours), len(theirs)) and skips_a_decode(workload, ours[at], theirs[at]):
            counts["agree until vLLM skips a decode"] += 1
        else:
            counts["differ"] += 1
            print(f"Seed {seed}, step {at}, {workload['settings']}")
            print(f"  batchlab {ours[at : at + 1]}\n  vLLM     {theirs[at : at + 1]}")
    print(f"{options.workloads:,} workloads, against vLLM {version('vllm')}:")
    for name, count in counts.items():
        print(f"{count:10,} {name}")
    if options.record:
        options.record.write_text("".join(sorted(lines, key=len)[:RECORDED]))
    sys.exit(bool(counts["differ"]))


if __name__ == "__main__":
    main()
