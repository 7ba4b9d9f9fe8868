"""`batchlab run`."""

from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli._options import CourseFolder, Student, WorkloadFile
from batchlab_reference.formats.text import InputError

# All that follows the script's name is the script's.
CONTEXT = {"allow_interspersed_args": False}


def command(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", help="A .py or .sh file.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...")] = None,
    lab: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: what the folder shows.")
    ] = None,
    student: Student = None,
    workload: WorkloadFile = None,
    course: CourseFolder = None,
) -> None:
    """Run your script in its folder, with the lab's paths mapped to your files."""
    from batchlab.assignment import Options, resolve
    from batchlab.sandbox.in_place import bench
    from batchlab.submission import record

    if not script.is_file():
        raise InputError(script, "there is no such script.")
    script = script.absolute()
    folder = next((p for p in script.parents if (p / record.NAME).is_file()), script.parent)
    options = Options(folder, lab, None, student, workload, course, sandbox="redirect")
    chosen, task = resolve(options)
    with bench(folder, chosen.work_dir, chosen.input_path, task.workload.data) as place:
        code = place.run(script, arguments or []).returncode
    raise typer.Exit(code if code >= 0 else 128 - code)
