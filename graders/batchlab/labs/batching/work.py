"""One submission as the rules see it. Files are read, and scripts replayed, when first needed."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from batchlab.kit import SHELL_SCRIPT, Evidence, Failed, ScriptRun, Values, Work
from batchlab.labs.batching import exam
from batchlab.labs.batching.results import (
    RESULT_NAMES,
    RESULTS,
    SCRIPTS,
    Output,
    ResultFile,
    output_of,
)
from batchlab_reference.errors import InputError
from batchlab_reference.formats.workload import parse_requests
from batchlab_reference.solutions.batching.model import Model

_READS_ARGUMENTS = re.compile(rb"\b(argparse|argv|environ|getenv|click|typer)\b")
_USES_RANDOM = re.compile(rb"\b(import|from) [\w, .]*random\b|\.random\b")
_SETS_SEED = re.compile(rb"\b(seed|Random|RandomState|default_rng)\(\s*(?!None|time|\))\S")


class Replay:
    """The runs of a submission's scripts on one workload."""

    def __init__(self, runs: Sequence[ScriptRun]) -> None:
        # A script's second try replaces its first.
        self.runs = {run.script: run for run in runs}
        self._outputs: dict[str, list[Output]] = {}

    def outputs(self, result: ResultFile) -> list[Output]:
        """Where the result may be, the likeliest first."""
        if result.name not in self._outputs:
            self._outputs[result.name] = self._find(result)
        return self._outputs[result.name]

    def _find(self, result: ResultFile) -> list[Output]:
        found = [output_of(run, result) for run in self.runs.values()]
        if not result.script:
            return [output for output in found if output.values]
        own = [output for output in found if output.script == result.script]
        others = [output for output in found if output.script != result.script]
        if own and own[0].values:
            return own
        if written := [output for output in others if output.written and output.values]:
            return written
        if own and own[0].numbers:
            return own
        others = [output for output in others if output.values or output.numbers]
        return sorted(others, key=lambda output: not output.values)


class BatchingWork(Work[Model]):
    @property
    def visible(self) -> Model:
        return self.workload

    @property
    def hidden(self) -> Model:
        return self.hidden_workload

    @property
    def tolerance(self) -> float:
        return self.tolerances["relative"]

    @property
    def model_tolerance(self) -> float:
        return self.tolerances["same_model"]

    def crash(self, run: ScriptRun) -> Failed:
        trouble = run.trouble(self.task.rubric.limits, self.code)
        return Failed(trouble, "script-failed", evidence=Evidence.REPLAYED)

    def replay(
        self, files: Mapping[str, bytes], workload: bytes, **options: Any
    ) -> list[ScriptRun]:
        if rules := exam.rules_of(self.task.workload.data):
            inputs = (workload, exam.shown(self.task.workload.data))
            workload = rules.shown(workload)
            files = {name: workload if data in inputs else data for name, data in files.items()}
        return super().replay(files, workload, **options)

    def handed_in(self, result: ResultFile) -> Values:
        return self.once(BatchingWork._read, result)

    def handed_in_if_readable(self, result: ResultFile) -> Values | None:
        with suppress(InputError):
            return self.handed_in(result)
        return None

    def is_reference(self, result: ResultFile, values: Values | None, model: Model) -> bool:
        return values is not None and not result.wrong_keys(values, model, self.tolerance)

    @property
    def on_hidden(self) -> Replay:
        return self.once(BatchingWork._replay, self.hidden_input, ())

    def on_visible(self, repeat: int = 0) -> Replay:
        """Only work that is not the reference model needs this second replay."""
        hung = [r for r in self.on_hidden.runs.values() if r.limit and not (r.files or r.stdout)]
        skip = tuple(run.script for run in hung)
        return self.once(BatchingWork._replay, self.task.workload.data, skip, repeat)

    def hidden_outputs(self, result: ResultFile) -> list[Output]:
        """Among many numbers, only those on lines that change with the input count."""
        return [
            output if output.is_plain else self._changing_part(output)
            for output in self.on_hidden.outputs(result)
        ]

    def rerun(self, output: Output, repeat: int = 0) -> Output | None:
        """What the same script gives on the visible workload."""
        run = self.on_visible(repeat).runs.get(output.script)
        again = run and output_of(run, output.result)
        return again if again and (again.values or (not output.values and again.numbers)) else None

    @property
    def may_take_options(self) -> bool:
        """Whether the student may have run the scripts in a way that a replay does not."""
        return SHELL_SCRIPT not in self.code and any(
            map(_READS_ARGUMENTS.search, self.code.values())
        )

    @property
    def may_be_unseeded(self) -> bool:
        sources = self.code.values()
        return any(_USES_RANDOM.search(text) and not _SETS_SEED.search(text) for text in sources)

    @cached_property
    def code(self) -> dict[str, bytes]:
        return {name: data for name, data in self._copied.items() if name.endswith((".py", ".sh"))}

    @cached_property
    def _copied(self) -> dict[str, bytes]:
        """The submission without its results, with the named scripts under their proper names."""
        files = dict(self.files)
        for name in (*SCRIPTS, SHELL_SCRIPT):
            if (saved := self.folder.find(name)) in files:
                files[name] = files[saved]
        return {
            n: data for n, data in files.items() if n.rpartition("/")[2].lower() not in RESULT_NAMES
        }

    def _read(self, result: ResultFile) -> Values:
        return result.read(self.once(BatchingWork._text, result))

    def _text(self, result: ResultFile) -> str:
        return self.folder.text(result.name)

    def _changing_part(self, output: Output) -> Output:
        again = self.rerun(output)
        unchanged = set(again.text.splitlines()) if again else set()
        changed = [line for line in output.text.splitlines() if line not in unchanged]
        return replace(output, text="\n".join(changed))

    def _replay(self, workload: bytes, skip: Sequence[str], repeat: int = 0) -> Replay:
        copies = [name for name, data in self._copied.items() if self._is_input(name, data)]
        loans = {}
        for result in RESULTS:
            with suppress(InputError):
                loans[result.name] = self.once(BatchingWork._text, result).encode()
        files = self._copied | dict.fromkeys([*copies, self.lab.input_name], workload)
        labels = {result.name: list(result.fields) for result in RESULTS}
        options = {"results": labels, "loans": loans, "skip": skip, "repeat": repeat}
        return Replay(self.replay(files, workload, first=SCRIPTS, **options))

    def _is_input(self, name: str, data: bytes) -> bool:
        if name.rpartition("/")[2].lower() == self.lab.input_name:
            return True
        with suppress(InputError):
            return name not in self.code and parse_requests(data, name) == self.visible.requests
        return False
