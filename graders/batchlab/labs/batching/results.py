"""The lab's result files, and finding their numbers in what a script gave."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from batchlab.kit import (
    Kind,
    Number,
    ScriptRun,
    Values,
    labelled_numbers,
    numbers_in,
    read_pairs,
    read_table,
)
from batchlab.labs.batching.layouts import Layout
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import decode
from batchlab_reference.solutions.batching.model import RATES, Model, queue_key

_MAX_NUMBERS = 400
_TRACE_LINES = 40


@dataclass(frozen=True, eq=False)
class ResultFile:
    name: str
    fields: Mapping[str, Kind]
    expected: Callable[[Model], Mapping[str, float]]
    script: str | None = None
    """The script that the lab names for it, if it names one."""

    @property
    def is_table(self) -> bool:
        return self.name.endswith(".csv")

    def read(self, text: str) -> Values:
        if not self.is_table:
            return read_pairs(text, self.fields, self.name)
        rows = read_table(text, self.fields, RATES, self.name)
        return {queue_key(key, rps): n for rps, row in rows.items() for key, n in row.items()}

    def as_numbers(self, model: Model) -> Values:
        """The reference's values, as if they had been printed in full."""
        return {key: numbers_in(f"{v:.6f}")[0] for key, v in self.expected(model).items()}

    def wrong_keys(self, values: Values, model: Model, tolerance: float) -> list[str]:
        """Where the values part from the reference model. Counts and settings are exact."""
        return [
            key
            for key, expected in self.expected(model).items()
            if not values[key].near(expected, 0 if isinstance(expected, int) else tolerance)
        ]


STATIC = ResultFile(
    "static.txt",
    {"total_steps": Kind.COUNT, "throughput_tps": Kind.PER_SECOND, "slot_util": Kind.RATIO},
    lambda model: model.static,
    "static.py",
)
COMPARE = ResultFile(
    "compare.txt",
    {"static_tps": Kind.PER_SECOND, "continuous_tps": Kind.PER_SECOND, "speedup": Kind.RATIO},
    lambda model: model.compare,
    "continuous.py",
)
MAXSEQS = ResultFile(
    "maxseqs.txt",
    {"max_num_seqs": Kind.COUNT, "peak_running": Kind.COUNT},
    lambda model: model.maxseqs,
)
QUEUE = ResultFile(
    "queue.csv",
    {"rps": Kind.PLAIN, "avg_queue": Kind.PLAIN, "p99_wait_ms": Kind.MILLISECONDS},
    lambda model: model.queue,
)
COST = ResultFile(
    "cost.txt",
    {
        "total_prefill_ms": Kind.MILLISECONDS,
        "total_decode_ms": Kind.MILLISECONDS,
        "decode_share": Kind.RATIO,
    },
    lambda model: model.cost,
    "cost.py",
)
TUNE = ResultFile(
    "tune.txt",
    {
        "target_ttft_ms": Kind.MILLISECONDS,
        "max_concurrency": Kind.COUNT,
        "throughput_at_target": Kind.PER_SECOND,
    },
    lambda model: model.tune,
)
RESULTS = (STATIC, COMPARE, MAXSEQS, QUEUE, COST, TUNE)
RESULT_NAMES = {result.name for result in RESULTS}
SCRIPTS = tuple(result.script for result in RESULTS if result.script)


@dataclass(frozen=True)
class Output:
    """What one script said about one result, under the lab's labels or its own."""

    result: ResultFile
    script: str
    text: str
    written: bool = False
    borrowed: bool = False
    layout: Layout | None = None

    def of(self, run: ScriptRun) -> "Output":
        """What the same script said in another run."""
        return replace(output_of(run, self.result), layout=self.layout)

    @cached_property
    def labelled(self) -> dict[str, list[Number]]:
        if not self.text.strip():
            return {}
        if self.layout:
            return {key: [n] for key, n in (self.layout.read(self.text) or {}).items()}
        if not self.result.is_table:
            return labelled_numbers(self.text, self.result.fields)
        with suppress(InputError):
            return {key: [number] for key, number in self.result.read(self.text).items()}
        return {}

    @cached_property
    def values(self) -> Values | None:
        """The last value of each field, if every field has one."""
        if len(self.labelled) < len(self.result.fields):
            return None
        return {key: numbers[-1] for key, numbers in self.labelled.items()}

    @property
    def is_plain(self) -> bool:
        return bool(self.values) and all(len(found) == 1 for found in self.labelled.values())

    @cached_property
    def numbers(self) -> list[Number]:
        """Any number might be a result, except in a trace, which holds most numbers somewhere."""
        lines = self.text.splitlines()
        shapes = [re.sub(r"[\d\W]+", " ", line) for line in lines]
        counts, last = Counter(shapes), {shape: index for index, shape in enumerate(shapes)}
        kept = [
            line
            for index, (line, shape) in enumerate(zip(lines, shapes, strict=True))
            if counts[shape] <= _TRACE_LINES or index > last[shape] - 3
        ]
        return numbers_in("\n".join(kept))[-_MAX_NUMBERS:]

    def candidates(self, key: str) -> list[Number]:
        """The numbers that may be this field. Own labels may well reuse one of the lab's."""
        labelled = self.labelled.get(key, [])[-_MAX_NUMBERS:]
        return labelled if self.values else labelled + self.numbers

    def gives(self, key: str, number: Number, tolerance: float) -> bool:
        allowed = 0 if self.result.fields.get(key) is Kind.COUNT else tolerance
        return any(number.agrees(found, allowed) for found in self.candidates(key))


def output_of(run: ScriptRun, result: ResultFile) -> Output:
    """From the file that the run wrote, else from all that it printed and saved."""
    own = _text(run.files.get(result.name, b""))
    if own and (output := Output(result, run.script, own, True, run.borrowed)).values:
        return output
    others = [_text(data) for name, data in run.files.items() if name not in RESULT_NAMES]
    text = "\n".join([*others, _text(run.stdout.replace(b"\0", b" ")), own])
    return Output(result, run.script, text, bool(own), run.borrowed)


@lru_cache(maxsize=16)
def _text(data: bytes) -> str:
    try:
        return decode(data, "output") if data else ""
    except InputError:
        return ""
