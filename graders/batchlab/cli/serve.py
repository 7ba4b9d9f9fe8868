"""Run the simulator as an HTTP server that acts like vLLM."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

from batchlab import catalog
from batchlab.cli import _lists as options
from batchlab.cli._engine import (
    EngineOptions,
    Profile,
    engine_options,
    read_profile,
)
from batchlab.cli._options import CourseFolder, Student, flag, option
from batchlab.core.text import printable
from batchlab.course import candidates
from batchlab.course.settings import SECRET, lateness_log, load_course
from batchlab_reference.errors import InputError
from batchlab_reference.server import listening
from batchlab_reference.server.app import hidden_servers, log, open_server
from batchlab_reference.server.live import LiveEngine
from batchlab_reference.server.metrics import LATE_MS
from batchlab_reference.simulator.result import SERVED_MODEL
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.solutions.diagnosis.rehearsal import engine_of


@engine_options(without=["data_parallel_size", "enable_expert_parallel"])
def command(
    engine: EngineOptions,
    host: Annotated[str, option("ADDRESS", "Listen on this address.")] = "127.0.0.1",
    port: Annotated[int, options.count("Listen here. 0 takes any free port.", 0, 65535)] = 8000,
    profile: Profile = None,
    diagnosis: Annotated[
        bool, flag("Serve the lab of this name, as the next three options do.", "--diagnosis")
    ] = False,
    course: CourseFolder = None,
    student: Student = None,
    roster: Annotated[Path | None, option("FILE", "Serve each student in this list.")] = None,
) -> None:
    settings = engine.settings()
    keys: list[str] = []
    lateness = LatenessLogs()
    if diagnosis or course or student is not None or roster:
        if profile or settings != Settings():
            raise InputError("serve", "the lab sets its own engine, so give no option of one.")
        if roster and student is not None:
            raise InputError("--roster", "give it or --student, but not both.")
        engines, keys = _lab_engines(
            course, candidates.read_roster(roster) if roster else [student], lateness
        )
    else:
        live = LiveEngine(settings, read_profile(profile))
        if not live.kv_tokens:
            raise InputError("--kv-tokens", f"give at least one block of {settings.block_size}.")

    with listening.listen(host, port) as listener:
        ready = f"Serving {SERVED_MODEL} at {listening.url_of(listener)}"
        print(*keys, f"{ready} (simulated: no GPU is involved).", sep="\n", flush=True)
        listening.run(
            lambda: hidden_servers(engines, lateness.note) if keys else open_server(live), listener
        )


class LatenessLogs:
    """A line for each new worst, so that no candidate pays for the server's own lateness."""

    def __init__(self) -> None:
        self.paths: dict[LiveEngine, Path] = {}
        self._worst_ms: dict[LiveEngine, float] = {}

    def note(self, engine: LiveEngine, late_ms: float) -> None:
        if late_ms <= self._worst_ms.get(engine, LATE_MS):
            return
        self._worst_ms[engine], path = late_ms, self.paths[engine]
        line = f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S%z} late_ms {late_ms:.1f}"
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("a") as file:
                print(line, file=file)
        except OSError as error:
            log.error(f"{path} cannot be written ({error.strerror}). Add this to it: {line}")


def _lab_engines(
    folder: Path | None, students: Sequence[str | None], lateness: LatenessLogs
) -> tuple[dict[str, LiveEngine], list[str]]:
    """Each key's engine, and the lines that tell the keys."""
    lab, course = catalog.load("diagnosis"), load_course(folder)
    # Without the secret this is a candidate's own server, and the log goes in with their work.
    engines, lines, home = {}, [], course.folder if course.secret else Path()
    for student in students:
        key = candidates.api_key(course, lab, student)
        workload = course.workload(lab, student).data
        engines[key] = engine_of(lab.parse(workload).server)
        lateness.paths[engines[key]] = lateness_log(home, workload)
        lines.append(f"Key for {printable(student or 'everyone')}: {key}")
    if not course.secret:
        lines.append(f"This is for practice. Without a course's {SECRET}, keys are no secret.")
    return engines, lines
