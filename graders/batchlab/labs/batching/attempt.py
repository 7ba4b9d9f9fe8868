"""One submission as the rules see it. Files are read, and scripts replayed, when first needed."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from batchlab.core.folder import Folder
from batchlab.core.memo import Memo
from batchlab.core.model import Standard, Status, Task
from batchlab.labs.batching import workloads
from batchlab.labs.batching.results import (
    INPUT_NAME,
    INPUT_PATH,
    RESULT_NAMES,
    RESULTS,
    SCRIPTS,
    WORK_DIR,
    Report,
    ResultFile,
    report_of,
)
from batchlab.readers.pairs import Values
from batchlab.sandbox.job import Job
from batchlab.sandbox.replay import replay
from batchlab.sandbox.runs import SHELL_SCRIPT, ScriptRun
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import decode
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
        self._reports: dict[str, list[Report]] = {}

    def reports(self, result: ResultFile) -> list[Report]:
        """Where the result may be, the likeliest first."""
        if result.name not in self._reports:
            self._reports[result.name] = self._find(result)
        return self._reports[result.name]

    def _find(self, result: ResultFile) -> list[Report]:
        found = [report_of(run, result) for run in self.runs.values()]
        if not result.script:
            return [report for report in found if report.values]
        own = [report for report in found if report.script == result.script]
        others = [report for report in found if report.script != result.script]
        if own and own[0].values:
            return own
        if written := [report for report in others if report.written and report.values]:
            return written
        if own and own[0].numbers:
            return own
        others = [report for report in others if report.values or report.numbers]
        return sorted(others, key=lambda report: not report.values)


class Attempt(Memo):
    def __init__(self, task: Task, earlier: Mapping[int, Status]) -> None:
        self.task = task
        self.earlier = earlier
        self.folder = Folder(task.folder)
        self.strict = task.rubric.standard is Standard.STRICT
        self.tolerance = task.rubric.tolerances["relative"]
        self.model_tolerance = task.rubric.tolerances["same_model"]

    def passed(self, step: int) -> bool:
        return self.earlier.get(step) is Status.PASSED

    @property
    def visible(self) -> Model:
        return workloads.model_of(self.task.workload.data)

    @property
    def hidden(self) -> Model:
        return workloads.model_of(self._hidden_data)

    def handed_in(self, result: ResultFile) -> Values:
        return self.once(Attempt._read, result)

    def handed_in_if_readable(self, result: ResultFile) -> Values | None:
        with suppress(InputError):
            return self.handed_in(result)
        return None

    def is_reference(self, result: ResultFile, values: Values | None, model: Model) -> bool:
        return values is not None and not result.wrong_keys(values, model, self.tolerance)

    @property
    def on_hidden(self) -> Replay:
        return self.once(Attempt._replay, self._hidden_data, ())

    def on_visible(self, repeat: int = 0) -> Replay:
        """Only work that is not the reference model needs this second replay."""
        hung = [r for r in self.on_hidden.runs.values() if r.limit and not (r.files or r.stdout)]
        skip = tuple(run.script for run in hung)
        return self.once(Attempt._replay, self.task.workload.data, skip, repeat)

    def hidden_reports(self, result: ResultFile) -> list[Report]:
        """Among many numbers, only those on lines that change with the input count."""
        return [
            report if report.is_plain else self._changing_part(report)
            for report in self.on_hidden.reports(result)
        ]

    def rerun(self, report: Report, repeat: int = 0) -> Report | None:
        """What the same script gives on the visible workload."""
        run = self.on_visible(repeat).runs.get(report.script)
        again = run and report_of(run, report.result)
        return again if again and (again.values or (not report.values and again.numbers)) else None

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
        return {name: data for name, data in self._files.items() if name.endswith((".py", ".sh"))}

    @cached_property
    def _files(self) -> dict[str, bytes]:
        """The submission without its results, with the named scripts under their proper names."""
        files = dict(self.folder.contents)
        for name in (*SCRIPTS, SHELL_SCRIPT):
            if (saved := self.folder.find(name)) in files:
                files[name] = files[saved]
        return {
            n: data for n, data in files.items() if n.rpartition("/")[2].lower() not in RESULT_NAMES
        }

    @property
    def _hidden_data(self) -> bytes:
        return workloads.draw_hidden(self.task.hidden_seed, self.task.workload.data)

    def _read(self, result: ResultFile) -> Values:
        return result.read(self.folder.text(result.name))

    def _changing_part(self, report: Report) -> Report:
        again = self.rerun(report)
        unchanged = set(again.text.splitlines()) if again else set()
        changed = [line for line in report.text.splitlines() if line not in unchanged]
        return replace(report, text="\n".join(changed))

    def _replay(self, workload: bytes, skip: Sequence[str], repeat: int = 0) -> Replay:
        copies = [name for name, data in self._files.items() if self._is_input(name, data)]
        loans = {}
        for result in RESULTS:
            with suppress(InputError):
                loans[result.name] = decode(self.folder.read(result.name), result.name).encode()
        job = Job(
            files=self._files | dict.fromkeys([*copies, INPUT_NAME], workload),
            work_dir=WORK_DIR,
            input_path=INPUT_PATH,
            input=workload,
            first=SCRIPTS,
            results={result.name: list(result.fields) for result in RESULTS},
            limits=self.task.rubric.limits,
            loans=loans,
            skip=skip,
            origin=self.folder.path,
            private=self.task.private,
            repeat=repeat,
        )
        return Replay(replay(job, self.task.sandbox, self.task.replays))

    def _is_input(self, name: str, data: bytes) -> bool:
        if name.rpartition("/")[2].lower() == INPUT_NAME:
            return True
        with suppress(InputError):
            return name not in self.code and parse_requests(data, name) == self.visible.requests
        return False
