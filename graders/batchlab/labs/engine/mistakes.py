"""Known mistakes, each as an edit of the reference. `batchlab audit` hands in every one.

A mistake in the arithmetic is recognised by running its edit, and getting the student's numbers.
A mistake in scheduling is recognised from the trace, however the engine is written.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from batchlab import kit
from batchlab_reference.solutions.engine.sources import PARTS
from batchlab_reference.solutions.engine.trace import Reply

if TYPE_CHECKING:
    from batchlab_reference.solutions.engine.suite import Failure, Suite


class Mistake(NamedTuple):
    step: int
    name: str
    old: str
    new: str
    hint: str = ""
    """For a mistake that only its numbers give away."""
    made_in: int = 0
    """The earlier step whose file has it, though that step's cases cannot show it."""

    @property
    def edit(self) -> kit.Edit:
        return kit.Edit(PARTS[self.made_in or self.step].file, self.old, self.new)


_MASK = "np.arange(total - new, total)[:, None] - np.arange(total)"
_BLOCKS = "np.array(block_table)[positions // block_size]"
_READ = "attention(q, keys[blocks, slots], values[blocks, slots])"
_ADD = "out[rows] += weights * experts[expert](x[rows])"
_ENDS = "if seq.request.ends_with(seq.output):"
_RUN = "self.runner.run([self.chunk(seq, count) for seq, count in batch.items()])"
_TAKE = "budget -= batch[seq]"
_SHORT = "while sum(self.missing(seq, count) for seq, count in batch.items()) > len(self.free):"
_LOOK_UP = "self.hashes(seq.tokens[:-1])"

# fmt: off
MISTAKES = (
    Mistake(1, "mask-off-by-one", _MASK, f"1 + {_MASK}",
            "The mask is off by one: a query sees its own key, and none after it."),
    Mistake(1, "no-mask", _MASK, f"abs({_MASK})",
            "With several new tokens, the earlier ones must not see the later ones."),
    Mistake(1, "mask-ignores-cache", "np.arange(total - new, total)", "np.arange(new)",
            "The mask takes the first query to be at position 0, but it follows the cached keys."),
    Mistake(1, "position-restarts", "len(self.keys) + np.arange", "np.arange",
            "Positions start again at each call. They go on from the length of the cache."),
    Mistake(1, "keys-not-rotated", "rotate(self.config, k, positions)", "k",
            "Keys are rotated too, and not only queries."),
    Mistake(1, "keys-rotated-again",
            "np.concatenate([self.keys, rotate(self.config, k, positions)])",
            "rotate(self.config, np.concatenate([self.keys, k]), np.arange(positions[-1] + 1))",
            "The cached keys are rotated again in every call. Rotate only the new ones."),
    Mistake(1, "kv-heads-interleaved", "// (heads // kv_heads)", "% kv_heads",
            "Neighbouring query heads share a KV head: repeat each, and do not tile them."),
    Mistake(1, "scores-not-scaled", " / head_dim**0.5", "",
            "Scores are divided by the square root of head_dim."),
    Mistake(1, "softmax-overflow", "softmax(np.where(behind >= 0, scores, -np.inf))",
            "(p := np.exp(np.where(behind >= 0, scores, -np.inf))) / p.sum(-1, keepdims=True)"),
    Mistake(1, "computed-again", "return attention(rotate(self.config, q, positions), self.keys,",
            "self.q = [*getattr(self, 'q', []), *rotate(self.config, q, positions)]\n"
            "        return (lambda *x: attention(*x)[-len(q):])(np.array(self.q), self.keys,"),

    Mistake(2, "table-ignored", _BLOCKS, "positions // block_size",
            "`position // block_size` is an index into the table, and not yet a block."),
    Mistake(2, "blocks-taken-as-contiguous", _BLOCKS, "block_table[0] + positions // block_size",
            "A request's blocks are not neighbours. Look each one up in the table."),
    Mistake(2, "table-sorted", _BLOCKS, "np.sort(block_table)[positions // block_size]",
            "The order of the table is the order of the tokens."),
    Mistake(2, "position-restarts", "rotate(config, q, positions[start:])",
            "rotate(config, q, np.arange(len(q)))", "The first query is at position `start`."),
    Mistake(2, "keys-stored-unrotated", "rotate(config, k, positions[start:])", "k",
            "The pool holds keys that are already rotated."),
    Mistake(2, "pool-not-written", "keys, values = pool", "keys, values = pool.copy()",
            "The pool is unchanged. Indexing with a list makes a copy, so assign to the pool."),
    Mistake(2, "stale-slots-read", _READ,
            "attention(q, *(x[block_table].reshape(-1, *k.shape[1:]) for x in pool))",
            "The rest of the last block holds an earlier owner's numbers. Stop at the last token."),
    Mistake(2, "read-outside-table", _READ, f"{_READ} + 0 * values.sum()",
            "The output is NaN, which in this check is what the other requests' blocks hold."),

    Mistake(3, "position-off-by-one", "tokens, seq.computed,",
            "tokens, seq.computed + bool(seq.output),"),
    Mistake(3, "stop-token-ignored", _ENDS, "if len(seq.output) == seq.request.max_new_tokens:"),
    Mistake(3, "runs-past-the-end", _ENDS, "if seq.request.ends_with(seq.output[:-1]):"),
    Mistake(3, "prompt-in-output", "] = seq.output", "] = seq.tokens"),
    Mistake(3, "tokens-mixed-up", "next_tokens, strict", "next_tokens[::-1], strict"),
    Mistake(3, "table-too-short", "blocks_for(seq.computed + count)",
            "blocks_for(len(seq.request.prompt))"),
    Mistake(3, "block-given-twice", "return self.free.popleft()",
            "return len(self.running[0].block_table)"),
    Mistake(3, "block-leaked", "self.free.extend(seq.block_table)", "pass"),
    Mistake(3, "computed-again", "seq.tokens.append(token)",
            "seq.tokens.append(token)\n            seq.computed = 0"),
    Mistake(3, "too-many-running", ">= self.settings.max_num_seqs", "> self.settings.max_num_seqs"),
    Mistake(3, "static-batching", "while self.admit():",
            "empty = not self.running\n        while empty and self.admit():"),
    Mistake(3, "too-many-steps", _RUN,
            "[self.runner.run([self.chunk(*one)])[0] for one in batch.items()]"),
    Mistake(3, "slow-way", "batch = self.schedule()",
            "batch = __import__('slow').generate(self.runner.model, self.waiting[0].request)"),
    Mistake(3, "not-computed", "batch = self.schedule()",
            "return {self.waiting.pop().request.id: [0] * 4}\n        batch = {}"),

    Mistake(4, "position-restarts", "tokens, seq.computed,",
            "tokens, seq.computed if seq.output else 0,", made_in=3),
    Mistake(4, "token-from-mid-prompt", "if not seq.pending:",
            "seq.tokens.insert(seq.computed, token)\n        if False:", made_in=3),
    Mistake(4, "over-budget", _TAKE, "budget -= seq.pending == 1"),
    Mistake(4, "decodes-not-counted", _TAKE, "budget -= batch[seq] * (not seq.output)"),
    Mistake(4, "empty-chunk", "while budget and (seq", "while (seq"),
    Mistake(4, "decodes-starved", "seq.pending > 1", "seq.pending == 1"),
    Mistake(4, "budget-unused", "min(seq.pending, budget", "min(seq.pending, 2, budget"),

    Mistake(5, "no-preemption", _SHORT, "while False:"),
    Mistake(5, "block-kept-after-preemption", "self.release(seq)",
            "self.free.extend(seq.block_table)"),
    Mistake(5, "resumed-without-recomputing", "seq.computed = 0", "pass"),
    Mistake(5, "block-leaked", "self.release(seq)",
            "del seq.block_table[: len(self.running) == 1]\n        self.release(seq)"),
    Mistake(5, "never-admitted", "wanted <= len", "wanted < len"),
    Mistake(5, "blocks-set-aside", "other.pending)",
            "other.pending + other.request.max_new_tokens - len(other.output) - 1)"),
    Mistake(5, "thrashing", "self.preempt(victim)",
            "self.preempt(victim)\n            while self.running[1:]:\n"
            "                batch.pop(self.running[0], None)\n"
            "                self.preempt(self.running[0])"),

    Mistake(6, "hash-without-parent", "sha256(parent + ", "sha256("),
    Mistake(6, "stale-hash", "del self.block_of[self.hash_of.pop(block)]", "pass"),
    Mistake(6, "shared-block-freed",
            "self.users[block] -= 1\n            if not self.users[block]:",
            "self.users[block] = 0\n            if block not in self.free:"),
    Mistake(6, "whole-prompt-cached", _LOOK_UP, "self.hashes(seq.tokens)"),
    Mistake(6, "partial-block-shared", "        return seq\n",
            "            self.last = getattr(self, 'last', {})\n"
            "            seq.new = not hasattr(seq, 'new') and len(self.running) == 1\n"
            "            key, size = repr(seq.tokens), self.settings.block_size\n"
            "            if key in self.last and len(seq.tokens) % size > 1 and seq.new:\n"
            "                seq.block_table = list(self.last[key])\n"
            "                seq.computed = len(seq.tokens) - 1\n"
            "            self.last[key] = seq.block_table\n"
            "        return seq\n"),
    Mistake(6, "nothing-cached", "if key not in self.block_of:\n                break", "break"),
    Mistake(6, "cache-underused", _LOOK_UP, f"{_LOOK_UP}[:3]"),

    Mistake(7, "weights-not-normalised", " / weights.sum(axis=1, keepdims=True)", "",
            "The chosen experts' weights must be divided by their sum."),
    Mistake(7, "softmax-twice", "weights / weights.sum(axis=1, keepdims=True)", "softmax(weights)",
            "The weights have been through a softmax already. Divide them by their sum."),
    Mistake(7, "least-likely-experts", "np.argsort(-odds)", "np.argsort(odds)",
            "argsort puts the smallest first, so these are the least likely experts."),
    Mistake(7, "expert-overwritten", "out[rows] +=", "out[rows] =",
            "A token gets the sum of its experts, and here only the last of them."),
    Mistake(7, "expert-per-token", _ADD,
            "out[rows] += weights * np.concatenate([experts[expert](x[[row]]) for row in rows])"),
    Mistake(7, "every-expert-runs", "experts[expert](x[rows])", "experts[expert](x)[rows]"),

    Mistake(8, "steps-too-long", "int((TPOT_MS - STEP_MS) / TOKEN_MS)", "int(TPOT_MS / TOKEN_MS)"),
    Mistake(8, "head-of-line-blocking", "key=lambda s: s.pending", "key=lambda s: s.request.id"),
)
# fmt: on


def recognise(
    suite: "Suite", step: int, replies: list[Reply], failure: "Failure"
) -> Mistake | None:
    """The mistake that gives the student's numbers in the failing case, and in the small ones."""
    from batchlab_reference.solutions.engine.kernels import alike
    from batchlab_reference.solutions.engine.suite import in_process

    numbers = [n for n in sorted({*range(16), failure.number}) if n < len(replies)]
    theirs, job = [replies[n] for n in numbers], suite.job(step)
    if not any(reply.out for reply in theirs):
        return None
    job["cases"] = [job["cases"][n] for n in numbers]
    for mistake in (one for one in MISTAKES if one.step == step and one.hint):
        ours = in_process(suite.modules(mistake.edit), job)
        if len(ours) == len(theirs) and all(map(alike, ours, theirs)):
            return mistake
    return None


def audit_cases() -> Iterator[kit.AuditCase]:
    for one in MISTAKES:
        title = f"{PARTS[one.step].file}: {one.name.replace('-', ' ')}"
        yield kit.AuditCase(title, one.name, loses=[one.step], edits=[one.edit])
