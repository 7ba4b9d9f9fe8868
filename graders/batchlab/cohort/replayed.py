"""What a submission's scripts gave when they were replayed, for a person to compare."""

from collections.abc import Iterator
from dataclasses import dataclass

from batchlab.core.job import Job
from batchlab.core.script_run import ScriptRun
from batchlab.core.task import Task

MAX_BYTES = 8192
MAX_RESULTS = 20


@dataclass(frozen=True)
class Replayed:
    name: str
    """The result file that this stands for."""
    script: str
    own_workload: bool
    written: bool
    """Whether the script wrote the file. If not, this is what it printed."""
    text: str


class Recorder:
    """Stands in for a task's replayer."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._made: list[tuple[Job, list[ScriptRun]]] = []

    def __call__(self, job: Job) -> list[ScriptRun]:
        self._made.append((job, runs := self._task.replayer(job)))
        return runs

    def results(self) -> tuple[Replayed, ...]:
        """One for each result file: from the student's own workload, if that was replayed."""
        best: dict[str, Replayed] = {}
        for one in sorted(self._all(), key=lambda one: (not one.own_workload, not one.written)):
            best.setdefault(one.name, one)
        return tuple(best.values())[:MAX_RESULTS]

    def _all(self) -> Iterator[Replayed]:
        for job, runs in self._made:
            own = job.input.strip() == self._task.workload.data.strip()
            for run in runs:
                for name, data in run.files.items():
                    yield Replayed(name, run.script, own, True, _text(data))
                for place, (name, labels) in enumerate(job.results.items()):
                    labelled = any(label.encode() in run.stdout for label in labels)
                    if labelled or (run.stdout and not labels and not place):
                        yield Replayed(name, run.script, own, False, _text(run.stdout))


def _text(data: bytes) -> str:
    cut = "\n[The rest was not kept.]" * (len(data) > MAX_BYTES)
    return data[:MAX_BYTES].decode(errors="replace") + cut
