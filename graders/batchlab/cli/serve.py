"""Run the simulator as an HTTP server that acts like vLLM."""

from collections.abc import Sequence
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
from batchlab.course.settings import SECRET, load_course
from batchlab_reference.errors import InputError
from batchlab_reference.server import listening
from batchlab_reference.server.app import hidden_servers, open_server
from batchlab_reference.server.live import LiveEngine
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
    if diagnosis or course or student is not None or roster:
        if profile or settings != Settings():
            raise InputError("serve", "the lab sets its own engine, so give no option of one.")
        if roster and student is not None:
            raise InputError("--roster", "give it or --student, but not both.")
        engines, keys = _lab_engines(
            course, candidates.read_roster(roster) if roster else [student]
        )
    else:
        live = LiveEngine(settings, read_profile(profile))
        if not live.kv_tokens:
            raise InputError("--kv-tokens", f"give at least one block of {settings.block_size}.")

    with listening.listen(host, port) as listener:
        ready = f"Serving {SERVED_MODEL} at {listening.url_of(listener)}"
        print(*keys, f"{ready} (simulated: no GPU is involved).", sep="\n", flush=True)
        listening.run(lambda: hidden_servers(engines) if keys else open_server(live), listener)


def _lab_engines(
    folder: Path | None, students: Sequence[str | None]
) -> tuple[dict[str, LiveEngine], list[str]]:
    """Each key's engine, and the lines that tell the keys."""
    lab, course = catalog.load("diagnosis"), load_course(folder)
    engines, lines = {}, []
    for student in students:
        key = candidates.api_key(course, lab, student)
        engines[key] = engine_of(lab.parse(course.workload(lab, student).data).server)
        lines.append(f"Key for {printable(student or 'everyone')}: {key}")
    if not course.secret:
        lines.append(f"This is for practice. Without a course's {SECRET}, keys are no secret.")
    return engines, lines
