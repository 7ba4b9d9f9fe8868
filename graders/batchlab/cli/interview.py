"""`batchlab interview`."""

from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli._options import CourseFolder, LabFilter, Student
from batchlab_reference.errors import InputError


def command(
    student: Student = None,
    lab: LabFilter = None,
    course: CourseFolder = None,
    progress: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: interview.json, or interview-ID.json."),
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Drop the saved answers to these labs.")
    ] = False,
    sheet: Annotated[
        bool, typer.Option("--sheet", help="Print the interviewer's sheet, with the answers.")
    ] = False,
) -> None:
    """Ask the labs' questions one at a time. Run it again to go on where you stopped."""
    import re

    from batchlab import catalog
    from batchlab.course.assignment import choose_workload, open_course
    from batchlab.interview import dialogue
    from batchlab.interview import sheet as sheets
    from batchlab.interview.part import Part
    from batchlab.interview.progress import Progress
    from batchlab.interview.scorecard import scorecard
    from batchlab.steps.lab import InterviewLab

    chosen = open_course(course)
    parts = [
        Part(
            one.paper(choose_workload(one, chosen, student).data),
            chosen.rubric(one).tolerances["answer"],
        )
        for one in ([catalog.load(lab)] if lab else catalog.load_all())
        if isinstance(one, InterviewLab)
    ]
    if not parts:
        raise InputError(lab, "this lab has no interview questions.")
    if sheet:
        print(*sheets.sheet(parts, student), sep="\n")
        return

    own = "-" + re.sub(r"[^\w.@-]+", "-", student.strip().casefold())[:80] if student else ""
    saved = Progress(progress or Path(f"interview{own}.json"), student)
    for part in parts:
        saved.open(part.paper, restart=restart)
    finished = dialogue.conduct(parts, saved)
    if any(saved.answers(part.paper) for part in parts):
        typer.secho("\nScorecard" if finished else "\nScorecard so far", bold=True)
        print(*scorecard(parts, saved), sep="\n")
        print(f"\nThe answers are in {saved.path}.")
    if not finished:
        print(f"Stopped. To go on, run the same command{' without --restart' * restart}.")
