"""The slow, plainly right way: one request, no cache, and everything again for each new token.

The rest of the engine must give the same output for less work.
"""

from collections.abc import Sequence

import numpy as np

from batchlab_reference.engine.model import Array, Config, Expert, Model, rotate, softmax
from batchlab_reference.engine.request import Request


def attention(config: Config, q: Array, k: Array, v: Array) -> Array:
    """For a whole request. q is [tokens, heads, head_dim], and k and v have kv_heads."""
    positions = np.arange(len(q))
    q, k = rotate(config, q, positions), rotate(config, k, positions)
    behind = positions[:, None] - positions  # How far each key lies behind each query.
    out = np.empty_like(q)
    for head in range(config.heads):
        kv_head = head // (config.heads // config.kv_heads)
        scores = q[:, head] @ k[:, kv_head].T / config.head_dim**0.5
        out[:, head] = softmax(np.where(behind >= 0, scores, -np.inf)) @ v[:, kv_head]
    return out


def mix(x: Array, router: Array, experts: Sequence[Expert], top_k: int) -> Array:
    """Each token goes to its `top_k` likeliest experts, one call at a time."""
    out = np.zeros_like(x)
    for row, odds in enumerate(softmax(x @ router)):
        chosen = np.argsort(-odds)[:top_k]
        for expert in chosen:
            out[row] += odds[expert] / odds[chosen].sum() * experts[expert](x[row : row + 1])[0]
    return out


def logits(model: Model, tokens: Sequence[int]) -> Array:
    """Row i scores the token that follows tokens[i]."""
    hidden = model.forward(tokens, lambda _, q, k, v: attention(model.config, q, k, v), mix)
    return model.logits(hidden)


def generate(model: Model, request: Request) -> list[int]:
    output: list[int] = []
    while not request.ends_with(output):
        output.append(int(logits(model, [*request.prompt, *output])[-1].argmax()))
    return output
