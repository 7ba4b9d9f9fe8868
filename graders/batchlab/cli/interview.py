"""Ask the labs' questions one at a time. Run it again to go on where you stopped."""

import re
from pathlib import Path
from typing import Annotated

import typer

from batchlab import catalog
from batchlab.cli._options import CourseFolder, LabFilter, Student, flag, option
from batchlab.course.settings import load_course
from batchlab.interview import dialogue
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
    items = []
    for one in catalog.load_all(lab):
        if isinstance(one, InterviewLab) and (lab or not one.needs_a_server):
            variant = variant_of(one, chosen.workload(one, student).data)
            tolerance = chosen.rubric(one).tolerances["answer"]
            items += [dialogue.Item(variant, q, tolerance) for q in variant.questions.values()]
    if not items:
        raise InputError(lab, "this lab has no interview questions.")
    if sheet:
        print(*dialogue.sheet(items, student), sep="\n")
        return

    own = "-" + re.sub(r"[^\w.@-]+", "-", student.strip().casefold())[:80] if student else ""
    path = progress or Path(f"interview{own}.json")
    interview = dialogue.Interview(items, path, student, restart=restart)
    finished = interview.conduct()
    if scorecard := interview.scorecard():
        typer.secho("\nScorecard" if finished else "\nScorecard so far", bold=True)
        print(*scorecard, sep="\n")
        print(f"\nThe answers are in {path}.")
    if not finished:
        print(f"Stopped. To go on, run the same command{' without --restart' * restart}.")
