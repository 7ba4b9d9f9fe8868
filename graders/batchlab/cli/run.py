"""Run your script, with the lab's paths mapped to your files."""

from pathlib import Path
from typing import Annotated

import typer

from batchlab import catalog
from batchlab.cli._options import CourseFolder, LabGuess, Student, WorkloadFile
from batchlab.core.folder import Folder
from batchlab.course.self_check import Options, resolve
from batchlab.readers import record
from batchlab.sandbox.in_place import run_in_place
from batchlab_reference.errors import InputError

# All that follows the script's name is the script's.
CONTEXT = {"allow_interspersed_args": False}


def command(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", help="Run this .py or .sh file.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...")] = None,
    lab: LabGuess = None,
    student: Student = None,
    workload: WorkloadFile = None,
    course: CourseFolder = None,
) -> None:
    if not script.is_file():
        raise InputError(script, "there is no such script.")
    script = script.absolute()
    folder = next((p for p in script.parents if (p / record.NAME).is_file()), script.parent)
    if not lab and not (folder / record.NAME).exists():
        # A first experiment may come before any of the lab's files.
        lab = (catalog.recognise(Folder(folder)) or catalog.load(next(catalog.names()))).name
    # It is one's own script, and runs as `python SCRIPT` would.
    unisolated = Options(folder, lab, sandbox="redirect", allow_unisolated=True)
    options = unisolated._replace(student=student, workload=workload, course=course)
    code = run_in_place(*resolve(options), script, arguments or [])
    raise typer.Exit(code if code >= 0 else 128 - code)
