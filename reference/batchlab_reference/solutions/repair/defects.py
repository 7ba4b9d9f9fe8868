"""The defects that can be planted, each with a change that would only hide its symptom."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from batchlab_reference.solutions.engine import cases, sources
from batchlab_reference.solutions.engine.rules import Draw
from batchlab_reference.solutions.engine.sources import Change

ENGINE = (
    *("attention.py", "paged.py", "experts.py", "offload.py"),
    *("batching.py", "chunked.py", "preemption.py", "prefix.py"),
)
GIVEN = (*sources.GIVEN, "device.py", "reproduce.py")


class Defect(NamedTuple):
    change: Change
    symptom: str
    """One of "wrong" and "stuck", or the figure of the log that grows."""
    traffic: tuple[Callable[[Draw], list[cases.Case]], int]
    """The case that shows it."""
    story: str
    hidden_by: Change


_NO_CACHE = ("prefix.py", "self.hashes(seq.tokens[:-1])", "[]")
_BUDGET = "= self.settings.max_num_batched_tokens\n"
_LANE = "LANE_TOKENS if lane else 0"
_ON_LANE = "on_lane = [expert for expert in groups if expert in few and expert not in self.slot_of]"
_HASHES = """size, parent, found = self.settings.block_size, b"", []
        for end in range(size, len(tokens) + 1, size):
            parent = sha256(parent + repr(tokens[end - size : end]).encode()).digest()
            found.append(parent)
"""

# fmt: off
DEFECTS = {
    "table-sorted": Defect(
        ("paged.py", "np.array(block_table)", "np.unique(block_table)"),
        "wrong", (cases.batching, -1),
        "Just after a restart the replies are fine. Once it is busy, some turn to nonsense.",
        ("batching.py", "seq.block_table.append(self.take_block())",
         "most = self.settings.blocks_for(len(seq.tokens) + seq.request.max_new_tokens - 1)\n"
         "                seq.block_table += sorted(self.take_block() for _ in range(most))"),
    ),
    "mask-ignores-cache": Defect(
        ("attention.py", "np.arange(total - new, total)[:, None]",
         "(np.arange(new)[:, None] if new > 1 else total - 1)"),
        "wrong", (cases.chunked, -1),
        "Short questions mostly get good answers. With a long document, the answer ignores it.",
        ("chunked.py", _BUDGET, "= 10**9\n"),
    ),
    "weights-normalised-over-the-batch": Defect(
        ("experts.py", "weights.sum(axis=1, keepdims=True)", "weights.sum()"),
        "wrong", (cases.chunked, 1),
        "The replies have got worse, most of all in their first token, or on a busy server.",
        ("chunked.py", _BUDGET, "= 1\n"),
    ),
    "expert-added-twice": Defect(
        ("offload.py", f"self.land_prefetch()\n        {_ON_LANE}",
         f"{_ON_LANE}\n        self.land_prefetch()"),
        "wrong", (cases.preemption, 0),
        "Now and then a reply takes a wrong turn, even on a quiet day.",
        ("offload.py", "        self.start_prefetch()\n", ""),
    ),
    "slot-overwritten-before-read": Defect(
        ("offload.py", "            if any(job.slot == slot for job in self.device.queue):\n"
         "                self.device.synchronize()\n", ""),
        "wrong", (cases.chunked, -1),
        "Replies go wrong while other people are sending long prompts.",
        ("offload.py", _LANE, "10**9"),
    ),
    "wrong-lane-table": Defect(
        ("offload.py", "LEVELS[byte // 16]", "LEVELS[byte // 17]"),
        "wrong", (cases.preemption, 0),
        "Replies drift off, and it seems worst when the server is nearly idle.",
        ("offload.py", _LANE, "0"),
    ),
    "hash-without-parent": Defect(
        ("prefix.py", _HASHES, """size, found = self.settings.block_size, []
        for end in range(size, len(tokens) + 1, size):
            found.append(sha256(repr(tokens[end - size : end]).encode()).digest())
"""),
        "wrong", (cases.prefix, 2),
        "I build my prompts from a few stock paragraphs. One reply seems meant for someone else.",
        _NO_CACHE,
    ),
    "stale-hash": Defect(
        ("prefix.py", "del self.block_of[self.hash_of.pop(block)]", "del self.hash_of[block]"),
        "wrong", (cases.prefix, 3),
        "My prompt worked this morning. I sent it again later, and got a different answer.",
        _NO_CACHE,
    ),
    "shared-block-freed": Defect(
        ("prefix.py", "self.users[block] -= 1\n            if not self.users[block]:",
         "self.users[block] = 0\n            if block not in self.free:"),
        "wrong", (cases.prefix, -2),
        "Our team's replies start well, and at busy times they change the subject halfway through.",
        _NO_CACHE,
    ),
    "blocks-leak-at-preemption": Defect(
        ("preemption.py", "self.release(seq)",
         "del seq.block_table[self.settings.blocks_for(len(seq.request.prompt)) :]\n"
         "        self.release(seq)"),
        "stuck", (cases.preemption, -1),
        "In a busy spell the server gets slower and slower, and then it hangs until a restart.",
        ("batching.py", "batch = self.schedule()", "if not self.running:\n"
         "            self.__dict__.update(vars(type(self)(self.runner, self.settings)), "
         "waiting=self.waiting)\n        batch = self.schedule()"),
    ),
    "cache-forgotten": Defect(
        ("prefix.py", "self.free.append(block)", "self.free.append(block)\n"
         "                if block in self.hash_of:\n"
         "                    del self.block_of[self.hash_of.pop(block)]"),
        "tokens_computed", (cases.prefix, -1),
        "The replies are right, but our bill for prompt tokens has gone up, on the same traffic.",
        ("prefix.py", "for block in reversed(seq.block_table):",
         "for block in reversed(seq.block_table[12:]):"),
    ),
    "prompts-before-decodes": Defect(
        ("chunked.py", "seq.pending > 1", "-seq.pending"),
        "longest_gap_ms", (cases.chunked, -1),
        "The replies are right, but they freeze in the middle of a sentence, and then go on.",
        ("batching.py", "if not self.waiting or", "if self.running or not self.waiting or"),
    ),
    "one-place-unused": Defect(
        ("batching.py", "len(self.running) >=", "len(self.running) + 1 >="),
        "steps", (cases.batching, 1),
        "The replies are right, but our small server gets through much less than it did.",
        ("batching.py", "self.settings.max_num_seqs:", "2 * self.settings.max_num_seqs:"),
    ),
    "blocks-set-aside": Defect(
        ("preemption.py", "self.missing(other, other.pending) for other in [*self.running, seq])",
         "\n            self.missing(other, other.pending + other.request.max_new_tokens)\n"
         "            - self.settings.blocks_for(len(other.output))\n"
         "            for other in [*self.running, seq]\n        )"),
        "steps", (cases.preemption, -1),
        "The replies are right, but the queue is much longer than it was, on the same hardware.",
        ("batching.py", "ends_with(seq.output):", "ends_with(seq.output) or len(seq.output) > 15:"),
    ),
}
# fmt: on


def drawn(draw: Draw) -> list[str]:
    first, *others = draw.shuffled(list(DEFECTS))
    return [first, *[other for other in others if can_pair(first, other)][: draw.whole(0, 1)]]


def can_pair(first: str, second: str) -> bool:
    """Two that both spoil the output could not be told apart in their complaints."""
    if {first, second} == {"blocks-set-aside", "shared-block-freed"}:
        return False  # With blocks set aside, one that is freed too soon is seldom taken again.
    one, other = DEFECTS[first], DEFECTS[second]
    spoil = [defect.symptom in ("wrong", "stuck") for defect in (one, other)]
    return one.change[0] != other.change[0] and spoil[0] != spoil[1]


def engine(changes: Iterable[Change], defects: Iterable[str] = ()) -> dict[str, bytes]:
    """Without the comments, since one that a defect contradicts would point to it."""
    files = sources.files(ENGINE, [*changes, *(DEFECTS[name].change for name in defects)])
    return {name: re.sub(rb"(?m)^ *# .*\n|  # .*$", b"", text) for name, text in files.items()}
