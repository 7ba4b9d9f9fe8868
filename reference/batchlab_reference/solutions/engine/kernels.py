"""Cases for attention and for the experts, with what the slow way gives for each.

The inputs are those that the slow model meets on a drawn prompt. A part that gives the slow
model's output at every layer gives its logits.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from batchlab_reference.engine.model import Array, Model
from batchlab_reference.solutions.engine.rules import Draw
from batchlab_reference.solutions.engine.sources import Modules
from batchlab_reference.solutions.engine.trace import Reply, Trace

TOLERANCE = 1e-3
"""Values are of the order of 1. float32 is off by about 1e-6, and a mistake by 0.01 or more."""
_DTYPES = ("float64", "float32")


class Call(NamedTuple):
    title: str
    given: dict[str, Any]
    out: Array
    pool: Array | None = None
    """As it should be afterwards."""
    calls: list[tuple[int, int]] | None = None
    """Each expert that is used, with its number of tokens."""


def wrong_at(
    got: list[float], right: Array, tolerance: float = TOLERANCE
) -> tuple[int, ...] | None:
    """The index of the first value that is off. Where `right` holds NaN, so must `got`."""
    if len(got) != right.size:
        return (0,) * right.ndim
    off = ~np.isclose(np.reshape(got, right.shape), right, 0, tolerance, equal_nan=True)
    return tuple(map(int, np.argwhere(off)[0])) if off.any() else None


def difference(call: Call, reply: Reply, tolerance: float) -> str | None:
    if reply.error:
        return f"the code {reply.error}"
    if call.pool is not None and (at := wrong_at(reply.pool, call.pool, tolerance)):
        seen = f"the {('key', 'value')[at[0]]} in slot {at[2]} of block {at[1]}"
        owned = at[1] in call.given["table"]
        return f"{seen} is wrong afterwards" if owned else f"{seen} was written, outside the table"
    if not (at := wrong_at(reply.out, call.out, tolerance)):
        return None
    place = f"row {at[0]}"
    if call.calls is None:
        place = f"position {call.given.get('start', 0) + at[-3]}, head {at[-2]}"
        place += f", layer {at[0]}" * (len(at) == 4)
    return f"the output first differs from the slow way's at {place}"


def alike(one: Reply, other: Reply) -> bool:
    if one.error or other.error:
        return bool(one.error and other.error)
    pairs = ((one.out, other.out), (one.pool, other.pool))
    return all(wrong_at(ours, np.array(theirs)) is None for ours, theirs in pairs)


def wrong_token(modules: Modules, model: Model, trace: Trace) -> tuple[int, int] | None:
    """The first request and position whose token the slow model would not choose."""
    for id, one in trace.requests.items():
        first = len(one.request.prompt)
        logits = modules["slow"].logits(model, one.tokens[:-1])[first - 1 :]
        # A token that is within rounding of the best is as good, so a near tie cannot fail.
        short = logits.max(axis=1) - logits[np.arange(len(logits)), one.output] > TOLERANCE
        if short.any():
            return id, first + int(short.argmax())
    return None


def cache_calls(modules: Modules, model: Model, draw: Draw) -> Iterator[Call]:
    long = [draw.whole(6, 10), 1, 1, draw.whole(9, 14), 1, draw.whole(4, 8), 1]
    for pieces, dtype in zip(([1], [3], [1, 1, 1], [2, 3], long, long), cycle(_DTYPES)):
        layers = _attention_of(modules, model, draw, sum(pieces))
        given = {"layers": [[x.tolist() for x in layer[:3]] for layer in layers], "pieces": pieces}
        title = f"a request fed as {' + '.join(map(str, pieces))} token(s)"
        out = np.array([layer[3] for layer in layers])
        yield Call(title, given | {"dtype": dtype}, out)


def paged_calls(modules: Modules, model: Model, draw: Draw) -> Iterator[Call]:
    shapes = [(4, 0, 1), (4, 0, 3), (4, 3, 1), (4, 4, 1), (4, 2, 5), (4, 13, 1), (5, 7, 16)]
    for (size, start, count), dtype in zip([*shapes, (8, draw.whole(17, 30), 2)], cycle(_DTYPES)):
        q, k, v, out = _attention_of(modules, model, draw, start + count)[-1]
        needed = -(-(start + count) // size) + (size == 5)  # One table has a block to spare.
        # Falling, so that neither the order of the blocks nor their neighbours can be relied on.
        table = sorted(draw.shuffled(range(1, needed + 3))[:needed], reverse=True)
        # Others' blocks hold NaN, which no mask can hide. Its own hold a last owner's numbers.
        pool = np.full((2, needed + 3, size, *k.shape[1:]), np.nan)
        pool[:, table] = np.random.RandomState(start).normal(0, 2, pool[:, table].shape).round(2)
        store = modules["paged"].paged_attention
        if start:
            store(model.config, q[:start], k[:start], v[:start], pool, table, 0)
        given = {"q": q[start:].tolist(), "k": k[start:].tolist(), "v": v[start:].tolist()}
        given |= {"pool": pool.tolist(), "table": table, "start": start, "dtype": dtype}
        store(model.config, q[start:], k[start:], v[start:], pool, table, start)
        title = (
            f"{count} new token(s) at start={start}, with the table {table} and blocks of {size}"
        )
        yield Call(title, given, out[start:], pool)


def mixture_calls(modules: Modules, model: Model, draw: Draw) -> Iterator[Call]:
    layer, top_k = model.layers[-1], model.config.top_k
    for count, dtype in zip((1, 2, 5, 40, 40), cycle(_DTYPES)):
        x = clear_rows(model, draw, count)
        out = modules["slow"].mix(x, layer.router, layer.mlps, top_k)
        used, tokens = np.unique(np.argsort(-_scores(model, x))[:, :top_k], return_counts=True)
        calls = list(zip(used.tolist(), tokens.tolist(), strict=True))
        yield Call(f"{count} token(s)", {"x": x.tolist(), "dtype": dtype}, out, calls=calls)


def clear_rows(model: Model, draw: Draw, count: int) -> Array:
    """Hidden states whose choice of experts has a margin, so that rounding cannot change it."""
    random = np.random.RandomState(draw.whole(0, 2**31))
    x = random.normal(size=(2 * count + 20, model.config.width))
    scores, top_k = -np.sort(-_scores(model, x)), model.config.top_k
    return np.asarray(x[scores[:, top_k - 1] - scores[:, top_k] > 0.01][:count])


def _scores(model: Model, x: Array) -> Array:
    return np.asarray(x @ np.asarray(model.layers[-1].router))


def _attention_of(modules: Modules, model: Model, draw: Draw, count: int) -> list[list[Array]]:
    """Each layer's q, k, v and output."""
    layers: list[list[Array]] = []

    def attend(_: int, q: Array, k: Array, v: Array) -> Array:
        layers.append([q, k, v, modules["slow"].attention(model.config, q, k, v)])
        return layers[-1][3]

    model.forward(draw.shuffled(range(model.config.vocab))[:count], attend, modules["slow"].mix)
    return layers
