"""The reference engine against the slow way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchlab_reference.engine import slow
from batchlab_reference.engine.model import Config, random_model
from batchlab_reference.engine.policy import PolicyEngine
from batchlab_reference.engine.prefix import PrefixEngine
from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.engine.serving import TimedRunner, serve
from batchlab_reference.engine.weights import llama

MODEL = random_model(Config(12, 16, 2, 4, 2, 4, experts=4), seed=1, dtype="float64")
# Few different tokens, so that prompts often begin alike.
WISHES = st.tuples(st.lists(st.integers(0, 1), min_size=1, max_size=12), st.integers(1, 6))


@pytest.mark.parametrize("kind", [PrefixEngine, PolicyEngine])
@settings(max_examples=25)
@given(st.lists(WISHES, min_size=1, max_size=5), st.integers(1, 4), st.integers(4, 9))
def test_the_slow_tokens_in_the_smallest_pool(kind, wishes, block_size, budget):
    requests = [Request(n, prompt, new, (3,), 10 * n) for n, (prompt, new) in enumerate(wishes)]
    blocks = max(-(-(len(prompt) + new) // block_size) for prompt, new in wishes)
    runner = TimedRunner(MODEL, limits := Settings(blocks, block_size, 3, budget))
    engine = kind(runner, limits)
    assert dict(serve(engine, runner, requests)) == {
        r.id: slow.generate(MODEL, r) for r in requests
    }
    assert sorted(engine.free) == list(range(blocks))


def test_a_llama_checkpoint_is_read_with_its_matrices_transposed():
    model = random_model(Config(12, 16, 1, 4, 2, 4), seed=1)
    [layer] = model.layers
    own = {f"self_attn.{name[0]}_proj": getattr(layer, name) for name in ("q", "k", "v", "out")}
    own |= {f"mlp.{name}_proj": matrix for name, matrix in vars(layer.mlps[0]).items()}
    own |= {"input_layernorm": layer.attention_norm, "post_attention_layernorm": layer.mlp_norm}
    tensors = {f"model.layers.0.{name}.weight": matrix.T for name, matrix in own.items()}
    tensors |= {"model.embed_tokens.weight": model.embedding, "lm_head.weight": model.head.T}
    described = {"vocab_size": 12, "hidden_size": 16, "num_hidden_layers": 1, "rope_theta": 1e4}
    described |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
    read = llama(
        described | {"tie_word_embeddings": False},
        tensors | {"model.norm.weight": model.final_norm},
    )
    assert np.array_equal(slow.logits(read, [1, 2, 3]), slow.logits(model, [1, 2, 3]))
