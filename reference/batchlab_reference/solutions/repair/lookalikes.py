"""The engines that a student's tests run on, so that a saved log cannot stand in for a rule.

The right ones differ from the last release in their logs, and never in their figures. A bound
that was taken from a complaint therefore holds on them all.
"""

from batchlab_reference.solutions.engine import sources
from batchlab_reference.solutions.engine.sources import Change
from batchlab_reference.solutions.engine.workload import Workload
from batchlab_reference.solutions.repair import defects

Files = dict[str, bytes]

_SCHEDULE = "        batch = self.schedule()\n"
_FROM_THE_TOP = f"""        if not hasattr(self, "has_begun"):
            self.has_begun = True
            self.free.reverse()
{_SCHEDULE}"""

_CHUNKS = "[self.chunk(seq, count) for seq, count in batch.items()]"
_ADMIT = "    def admit(self)"
# The prompt that was cut lends a token of its budget to the next, and gets it back a step later.
# The conditions are those under which that delays nobody, and costs no block and no cache hit.
_LENDING = f"""    def schedule(self):
        batch, settings = super().schedule(), self.settings
        if not batch or not self.waiting:
            return batch
        cut, everyone = list(batch)[-1], [*self.running, self.waiting[0]]
        longest = [len(seq.request.prompt) + seq.request.max_new_tokens for seq in everyone]
        if (
            batch[cut] < cut.pending < 2 * batch[cut] - 1
            and (cut.computed + batch[cut]) % settings.block_size
            and sum(map(settings.blocks_for, longest)) <= settings.num_blocks
            and self.hash_of.keys().isdisjoint(self.free)
            and self.waiting[0].pending > 1
            and self.waiting[0].tokens[0] not in [seq.tokens[0] for seq in self.running]
            and (seq := self.admit())
        ):
            batch[cut], batch[seq] = batch[cut] - 1, 1
        return batch

{_ADMIT}"""

_LAST_LINE = "yield int(id), [*map(int, output)]\n"
_WORSE: list[Change] = [
    ("batching.py", "= seq.output\n", "= [token + 1000 for token in seq.output]\n"),
    ("serving.py", _LAST_LINE, f"{_LAST_LINE}    runner.run(runner.steps[-1])\n"),
]


def right(workload: Workload) -> dict[str, Files]:
    """By what sets each apart, in words that follow "a right engine"."""
    order = [("batching.py", f"{_CHUNKS})", f"{_CHUNKS}[::-1])[::-1]")]
    if not workload.rules:  # An exam says which request starts next.
        order.append(("prefix.py", _ADMIT, _LENDING))
    changes = {
        "": [],
        " that takes other blocks": [("batching.py", _SCHEDULE, _FROM_THE_TOP)],
        " that cuts and orders its chunks in another way": order,
    }
    return {words: _server([*workload.changes, *own], []) for words, own in changes.items()}


def wrong(workload: Workload) -> tuple[Files, Files]:
    """The engine that was given, and one that runs just as it does and then makes matters worse.

    The second returns other wrong tokens, and wastes a step at the end. So a rule that the first
    breaks is broken by both, while "it is not what I saved" is true of the second.
    """
    changes, planted = workload.changes, workload.defects
    return _server(changes, planted), _server([*changes, *_WORSE], planted)


def _server(changes: list[Change], planted: list[str]) -> Files:
    return sources.files(["serving.py"], changes) | defects.engine(changes, planted)
