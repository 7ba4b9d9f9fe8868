"""Plan chunked prefill: how a token budget cuts prompts into steps."""

import json
from pathlib import Path
from typing import Any


def solve(scenario: dict[str, Any]) -> dict[str, Any]:
    budget, streams = scenario["budget"], scenario["streams"]
    longest_chunk = scenario["threshold"] or budget
    left = list(scenario["prompts"])
    step_tokens: list[int] = []
    first_token_step = [0] * len(left)

    while any(left):
        # Running streams go first, at one token each.
        tokens = streams
        for index, need in enumerate(left):
            chunk = min(need, longest_chunk, budget - tokens)
            left[index] -= chunk
            tokens += chunk
            if chunk and not left[index]:
                # The step that ends a prompt also makes its first token.
                first_token_step[index] = len(step_tokens) + 1
                streams += 1
        step_tokens.append(tokens)

    return {
        "step_tokens": step_tokens,
        "first_token_step": first_token_step,
        "longest_stall_ms": float(scenario["step_ms"] + scenario["token_ms"] * max(step_tokens)),
    }


if __name__ == "__main__":
    here = Path(__file__).parent
    scenarios = json.loads((here / "scenarios.json").read_bytes())
    results = {name: solve(scenario) for name, scenario in scenarios.items()}
    (here / "results.json").write_text(json.dumps(results))
    for name, result in results.items():
        print(name, result)
