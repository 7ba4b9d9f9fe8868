"""The model runner. It owns the KV pool and computes steps. The engine decides what is in them."""

from itertools import accumulate

import numpy as np

from batchlab_reference.engine.experts import mix
from batchlab_reference.engine.model import Array, Mix, Model
from batchlab_reference.engine.paged import paged_attention
from batchlab_reference.engine.request import Chunk, Settings


class Runner:
    def __init__(self, model: Model, settings: Settings, mix: Mix = mix) -> None:
        self.model, self.mix, config = model, mix, model.config
        shape = (settings.num_blocks, settings.block_size, config.kv_heads, config.head_dim)
        self.pools = np.zeros((config.layers, 2, *shape), model.embedding.dtype)

    def run(self, chunks: list[Chunk]) -> list[int]:
        """One forward pass. Returns the likeliest token to follow each chunk."""
        ends = list(accumulate(len(chunk.tokens) for chunk in chunks))

        def attend(layer: int, q: Array, k: Array, v: Array) -> Array:
            out, config, pool = np.empty_like(q), self.model.config, self.pools[layer]
            for (_, tokens, start, table), end in zip(chunks, ends, strict=True):
                own = slice(end - len(tokens), end)
                out[own] = paged_attention(config, q[own], k[own], v[own], pool, table, start)
            return out

        tokens = [token for chunk in chunks for token in chunk.tokens]
        hidden = self.model.forward(tokens, attend, self.mix)
        return [int(row.argmax()) for row in self.model.logits(hidden[np.array(ends) - 1])]
