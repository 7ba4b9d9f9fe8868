"""The rules of the `engine` handout on plain random cases, for engine_mutants.py.

It shares no generator and no judge with the grader, so that it does not share their blind spots.
Each function raises an exception at the first rule that the learner's code breaks.
"""

from collections import Counter
from random import Random

import numpy as np

from batchlab_reference.engine import slow
from batchlab_reference.engine.clock import STEP_MS, TOKEN_MS
from batchlab_reference.engine.model import Config, rotate
from batchlab_reference.engine.request import Request, Settings

PATIENCE = 300
"""Steps without a new token, after which an engine is stuck."""
LATER_MS = 1e7


def draw_attention(random):
    kv_heads, tokens = random.randint(1, 3), random.randint(1, random.choice((4, 20, 100, 300)))
    config = Config(1, 1, 1, kv_heads * random.randint(1, 4), kv_heads, random.choice((2, 4, 16)))
    normal = np.random.default_rng(random.getrandbits(32)).normal
    dtype, scale = random.choice((("float32", 1), ("float64", 1), ("float64", 5), ("float64", 30)))
    q = normal(0, scale, (tokens, config.heads, config.head_dim))
    k, v = (normal(0, s, (tokens, kv_heads, config.head_dim)) for s in (scale, 1))
    cuts = sorted({0, tokens, *random.choices(range(tokens), k=random.randint(0, 6))})
    pieces = list(map(slice, cuts, cuts[1:]))
    return config, [x.astype(dtype) for x in (q, k, v)], pieces, slow.attention(config, q, k, v)


def assert_close(got, right, what):
    assert np.shape(got) == right.shape, f"{what} has the wrong shape"
    assert np.allclose(got, right, 0, 1e-3, equal_nan=True), f"{what} is wrong"


def cache(kind, random):
    config, qkv, pieces, right = draw_attention(random)
    own = kind(config)
    for piece in pieces:
        got = own.attend(*(x[piece].copy() for x in qkv))
        assert_close(got, right[piece], f"the output for {piece} of {pieces}, {config}")


def paged(function, random):
    config, (q, k, v), pieces, right = draw_attention(random)
    size = random.choice((1, 2, 3, 4, 16))
    needed = -(-len(q) // size)
    blocks = needed + random.randint(0, 3)
    table = random.sample(range(blocks), needed)
    pool = np.full((2, blocks, size, *k.shape[1:]), np.nan, q.dtype)
    pool[:, table] = 7
    right_pool, keys = pool.copy(), rotate(config, k, np.arange(len(k)))
    for piece in pieces:
        own_table = table[: -(-piece.stop // size)]
        given = (x[piece].copy() for x in (q, k, v))
        got = function(config, *given, pool, own_table, piece.start)
        for at in range(piece.start, piece.stop):
            right_pool[:, table[at // size], at % size] = keys[at], v[at]
        case = f"for {piece}, blocks of {size}, table {own_table}, {config}"
        assert_close(got, right[piece], f"the output {case}")
        assert_close(pool, right_pool, f"the pool {case}")


def mixture(function, random):
    normal = np.random.default_rng(random.getrandbits(32)).normal
    count, width = random.randint(1, random.choice((2, 16))), random.randint(2, 8)
    top_k, tokens = random.randint(1, count), random.randint(1, random.choice((2, 10, 100)))
    scale = random.choice((1, 1, 10, 1000))
    x, router = normal(size=(tokens, width)), normal(0, scale, (width, count))
    weights, calls = normal(size=(count, width, width)), []

    def expert(number):
        def call(rows):
            calls.append((number, len(rows)))
            return np.tanh(rows @ weights[number])

        return call

    experts = [expert(number) for number in range(count)]
    right = slow.mix(x, router, experts, top_k)
    calls.clear()
    case = f"for {tokens} tokens, {count} experts, top_k={top_k}, scores of about {scale}"
    assert_close(function(x.copy(), router, experts, top_k), right, f"the output {case}")
    if scale == 1:  # Larger scores round some odds to zero, which makes ties.
        chosen = Counter(np.argsort(-x @ router)[:, :top_k].ravel().tolist())
        assert sorted(c for c in calls if c[1]) == sorted(chosen.items()), f"wrong calls {case}"


def draw_traffic(step, random):
    most, vocab = random.choice((3, 3, 8, 8, 20, 40)), random.choice((2, 5, 50))
    size, seqs = random.randint(1, random.choice((2, 4, 16))), random.randint(1, most // 2 + 2)
    budget = 10**6 if step == 3 else seqs + random.randint(1, random.choice((2, 10, 100)))
    requests, now, texts = [], 0, [[]]
    for id in range(random.randint(1, min(most, 14))):
        earlier = random.choice(texts)
        prompt = earlier[: random.choice((most, random.randint(0, len(earlier))))]
        prompt += random.choices(range(vocab), k=random.randint(not prompt, most))
        now += random.choice((0, 0, 0, 10, 50, 1000))
        stops = tuple(random.sample(range(vocab), random.choice((0, 0, 1))))
        requests.append(Request(id, prompt, random.randint(1, most), stops, now))
        texts += [prompt, prompt + reply_to(requests[-1], vocab)]
    needs = sorted(-(-(len(r.prompt) + r.max_new_tokens) // size) for r in requests)
    if step < 5:
        return Settings(sum(needs[-seqs:]), size, seqs, budget), requests, vocab
    if step == 8:
        return Settings(sum(needs), size, seqs, budget), requests, vocab
    blocks = needs[-1] + random.randint(0, random.choice((0, 2, needs[-1], sum(needs))))
    if blocks * size > 1 and random.random() < 0.5:
        prompt = random.choices(range(vocab), k=blocks * size - 1)
        requests.append(Request(len(requests), prompt, 1, (), LATER_MS))
    return Settings(blocks, size, seqs, budget), requests, vocab


def draw_system_prompt(random):
    """One request, and later many. To compute the system prompt once takes half the allowance."""
    size, seqs = random.choice((1, 2, 4, 8)), random.randint(1, 8)
    system = random.choices(range(50), k=random.randint(50, 60) * 2 + 16 * size)
    requests = [
        Request(id, system + random.choices(range(50), k=2), random.randint(1, 4), (), 1e4 * id)
        for id in range(32)
    ]
    if random.random() < 0.5:
        requests[1:] = [request._replace(arrival_ms=1e4) for request in requests[1:]]
    blocks = -(-(len(system) + 6) // size) * random.randint(1, seqs + 1) + seqs
    return Settings(blocks, size, seqs, random.randint(16, 128)), requests, 50


def names_of(tokens, name=0):
    """A number for each token and all those before it, which stands in for its key and value."""
    return [name := hash((name, token)) for token in tokens]


def reply_to(request, vocab):
    output, name = [], names_of(request.prompt)[-1]
    while not request.ends_with(output):
        output.append(name % vocab)
        name = hash((name, output[-1]))
    return output


class Run:
    """Serves the requests, and is the engine's runner."""

    def __init__(self, step, settings, requests, vocab):
        self.step, self.settings, self.vocab = step, settings, vocab
        self.requests = {request.id: request for request in requests}
        self.replies = {r.id: reply_to(r, vocab) for r in requests}
        self.texts = {r.id: r.prompt + self.replies[r.id] for r in requests}
        self.names = {id: names_of(text) for id, text in self.texts.items()}
        self.pool = [[None] * settings.block_size for _ in range(settings.num_blocks)]
        self.known = {}
        """For each request that has arrived and not ended, how many of its tokens are known."""
        self.furthest = Counter()
        self.now_ms = self.again = self.prefilled = self.stalled = self.idle = 0

    def serve(self, kind):
        engine, coming, inside = kind(self, self.settings), list(self.requests.values()), set()
        while coming or inside:
            if not inside:
                self.now_ms = max(self.now_ms, coming[0].arrival_ms)
            while coming and coming[0].arrival_ms <= self.now_ms:
                request = coming.pop(0)
                inside.add(request.id)
                self.known[request.id] = len(request.prompt)
                engine.add(request._replace(prompt=list(request.prompt)))
            self.stalled += 1
            assert self.stalled < PATIENCE + self.settings.num_blocks * len(self.pool[0]), "stuck"
            for id, output in engine.step().items():
                assert id not in self.known, f"request {id} is returned before its end"
                assert list(output) == self.replies[id], f"request {id} has the wrong output"
                inside.discard(id)
        if self.step in (5, 6):
            assert self.again <= sum(map(len, self.texts.values())), "too much is computed again"

    def run(self, chunks):
        if not chunks:
            return []
        before, begun = dict(self.known), {id for id in self.known if self.furthest[id]}
        tokens = [self.compute(*chunk) for chunk in chunks]
        self.now_ms += STEP_MS + TOKEN_MS * sum(len(chunk.tokens) for chunk in chunks)
        self.judge(chunks, before, begun)
        return tokens

    def compute(self, id, tokens, start, table):
        end, size, names = start + len(tokens), self.settings.block_size, self.names[id]
        assert 0 <= start < end <= self.known[id], f"request {id} runs {start}:{end}"
        assert list(tokens) == self.texts[id][start:end], f"request {id} runs others' tokens"
        for at in range(start, end):
            self.pool[table[at // size]][at % size] = names[at]
        read = [name for block in table for name in self.pool[block]]
        assert read[:end] == names[:end], f"request {id} reads the wrong keys at {start}:{end}"
        self.again += max(0, min(end, self.furthest[id]) - start)
        self.prefilled += max(0, min(end, len(self.requests[id].prompt)) - start)
        self.furthest[id] = max(end, self.furthest[id])
        if end == self.known[id]:
            self.known[id] += 1
            self.stalled = 0
            if self.known[id] == len(names):
                del self.known[id]
        return names[end - 1] % self.vocab

    def judge(self, chunks, before, begun):
        blocks, _, seqs, budget = self.settings
        ids, used = {c.request_id for c in chunks}, sum(len(c.tokens) for c in chunks)
        waiting = before.keys() - begun
        could_start = bool(waiting) and len(begun) < seqs
        assert used <= budget, "a step is over the budget"
        assert len(ids) <= seqs, "a step has too many requests"
        if self.step < 5:
            assert not self.again, "a token is computed again"
            assert len(begun | ids) <= seqs, "too many requests have begun"
        if self.step == 3:
            assert ids & waiting or not could_start, "a place stays free"
        if self.step == 4:
            prompts = {id for id in before if before[id] == len(self.requests[id].prompt)}
            assert begun - prompts <= ids, "a decode misses a step"
            if (could_start or prompts & begun) and 2 * used < budget:
                assert any(before[id] != self.known.get(id) for id in prompts), "budget unused"
        if self.step in (5, 6):
            # The most lenient reading: whole blocks, the longest prompt, and two steps of decodes.
            sizes = [*map(before.get, begun), max(map(before.get, waiting), default=0)]
            fits = 2 * sum(map(self.settings.blocks_for, sizes)) <= blocks
            is_idle = (
                could_start and fits and not ids & waiting and used == len(chunks) < budget / 2
            )
            self.idle = self.idle + 1 if is_idle else 0
            assert self.idle < 2, "a request waits while half the pool is free"


def system_prompt(kind, random):
    settings, requests, vocab = draw_system_prompt(random)
    (run := Run(6, settings, requests, vocab)).serve(kind)
    allowed = sum(len(request.prompt) for request in requests) / 8
    case = f"{settings}, 32 prompts of {len(requests[0].prompt)}, {requests[2].arrival_ms=}"
    assert run.prefilled <= allowed, f"{run.prefilled} prompt tokens are computed, on {case}"


def traffic(step, kind, random):
    settings, requests, vocab = draw_traffic(step, random)

    def fault(requests):
        try:
            Run(step, settings, requests, vocab).serve(kind)
        except Exception as error:
            return repr(error)

    if fault(requests):
        for request in requests[::-1]:
            if fault(fewer := [other for other in requests if other is not request]):
                requests = fewer
        raise AssertionError(f"{fault(requests)} on {settings}, {vocab=}, {requests}")


def try_step(step, subject, seed, cases):
    random = Random(f"{seed} {step}")
    for number in range(cases):
        if step in (1, 2, 7):
            {1: cache, 2: paged, 7: mixture}[step](subject, random)
        elif step == 6 and number % 100 == 0:
            system_prompt(subject, random)
        else:
            traffic(step, subject, random)
