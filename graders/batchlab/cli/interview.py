"""Ask the labs' questions one at a time. Run it again to go on where you stopped."""

import re
from pathlib import Path
from typing import Annotated

import typer

from batchlab import catalog
from batchlab.cli._options import CourseFolder, LabFilter, Student, flag, option
from batchlab.course.settings import load_course
from batchlab.interview import dialogue
from batchlab.interview import sheet as sheets
from batchlab.interview.part import Part
from batchlab.interview.progress import Progress
from batchlab.interview.scorecard import scorecard
from batchlab.kit.interview_lab import InterviewLab
from batchlab.kit.variant import variant_of
from batchlab_reference.errors import InputError


def command(
    student: Student = None,
    lab: LabFilter = None,
    course: CourseFolder = None,
    progress: Annotated[
        Path | None, option("FILE", "Save the answers here, and not in interview-ID.json.")
    ] = None,
    restart: Annotated[bool, flag("Drop the saved answers to these labs.", "--restart")] = False,
    sheet: Annotated[bool, flag("Print the questions with their answers.", "--sheet")] = False,
) -> None:
    chosen = load_course(course)
    parts = [
        Part(
            variant_of(one, chosen.workload(one, student).data),
            chosen.rubric(one).tolerances["answer"],
        )
        for one in catalog.load_all(lab)
        if isinstance(one, InterviewLab) and (lab or not one.needs_a_server)
    ]
    if not parts:
        raise InputError(lab, "this lab has no interview questions.")
    if sheet:
        print(*sheets.sheet(parts, student), sep="\n")
        return

    own = "-" + re.sub(r"[^\w.@-]+", "-", student.strip().casefold())[:80] if student else ""
    saved = Progress(progress or Path(f"interview{own}.json"), student)
    for part in parts:
        saved.open(part.variant, restart=restart)
    finished = dialogue.conduct(parts, saved)
    if any(saved.answers(part.variant) for part in parts):
        typer.secho("\nScorecard" if finished else "\nScorecard so far", bold=True)
        print(*scorecard(parts, saved), sep="\n")
        print(f"\nThe answers are in {saved.path}.")
    if not finished:
        print(f"Stopped. To go on, run the same command{' without --restart' * restart}.")
