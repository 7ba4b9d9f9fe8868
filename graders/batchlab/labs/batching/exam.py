"""The rules that an exam draws: an order of admission, a prefix cache, and a cap on replies.

Each changes only how a request is read. So the grader works on plain requests as it always does,
and a candidate's scripts get rows from which their rules lead back to those.
"""

import json
from collections import deque
from typing import Any, NamedTuple

from batchlab.kit import Draw, Edit
from batchlab_reference.formats.workload import dump_rows

_FIELD = "exam_rules"
_PRIORITIES = 8


class Rules(NamedTuple):
    highest_first: bool
    block: int

    @property
    def sentences(self) -> list[str]:
        first = "highest" if self.highest_first else "lowest"
        return [
            f"Serve the requests by `priority`, the {first} first, and among equals in file order. "
            "Wherever this handout speaks of file order, or of request i, it means that order.",
            "The first `cached_tokens` of a prompt are in the prefix cache, which can reuse only "
            f"whole blocks of {self.block} tokens. Count only the rest as its prompt tokens.",
            "A reply stops at its request's `max_tokens`, if its `output_tokens` are more.",
        ]

    @property
    def edit(self) -> Edit:
        return Edit(
            "lab.py",
            '    return [Request(row["prompt_tokens"], row["output_tokens"]) for row in rows]',
            f'    rows.sort(key=lambda row: row["priority"], reverse={self.highest_first})\n'
            "    for row in rows:\n"
            f'        row["prompt_tokens"] -= row["cached_tokens"] // {self.block} * {self.block}\n'
            '        row["output_tokens"] = min(row["output_tokens"], row["max_tokens"])\n'
            '    return [Request(row["prompt_tokens"], row["output_tokens"]) for row in rows]',
        )

    def shown(self, workload: bytes) -> bytes:
        rows, draw = json.loads(workload), Draw("shown", workload)
        ranks = [index * _PRIORITIES // len(rows) for index in range(len(rows))]
        queues: dict[int, deque[dict[str, int]]] = {}
        for rank, row in zip(ranks, rows, strict=True):
            priority = _PRIORITIES - 1 - rank if self.highest_first else rank
            queues.setdefault(rank, deque()).append(self._row(row, draw) | {"priority": priority})
        return dump_rows(queues[rank].popleft() for rank in draw.shuffled(ranks))

    def _row(self, row: dict[str, int], draw: Draw) -> dict[str, int]:
        prompt, output = row["prompt_tokens"], row["output_tokens"]
        reused, more = self.block * draw.whole(0, 320 // self.block), draw.whole(1, output)
        is_cut = draw.chance(0.3)
        return {
            "prompt_tokens": prompt + reused,
            "cached_tokens": reused + draw.whole(0, min(self.block, prompt) - 1),
            "output_tokens": output + more * is_cut,
            "max_tokens": output + more * (not is_cut),
        }


def with_drawn_rules(workload: bytes, draw: Draw) -> list[dict[str, Any]]:
    """Every row holds them, since a hidden workload takes over the fields of the visible one."""
    rules = Rules(draw.chance(), 16 * draw.whole(1, 8))
    return [row | {_FIELD: rules} for row in json.loads(workload)]


def rules_of(workload: bytes) -> Rules | None:
    drawn = _FIELD.encode() in workload and json.loads(workload)[0].get(_FIELD)
    return Rules(*drawn) if drawn else None


def shown(workload: bytes) -> bytes:
    rules = rules_of(workload)
    return rules.shown(workload) if rules else workload
