"""Write a grader or a gradebook for a course platform."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from batchlab import catalog
from batchlab.authoring import packages
from batchlab.cli._options import CourseFolder, Force, RubricName, Variants, flag, option
from batchlab.core.storage import write_folder
from batchlab.core.text import printable
from batchlab.course.settings import load_course
from batchlab.marks import overrides, queue
from batchlab.marks.report import read_report
from batchlab.reports import gradebooks, moodle

_REPORT = "For Canvas or Moodle, export this report.json, or the one in this folder."


class Platform(StrEnum):
    GRADESCOPE = "gradescope"
    PRAIRIELEARN = "prairielearn"
    CANVAS = "canvas"
    MOODLE = "moodle"


def command(
    platform: Platform,
    out: Annotated[Path, option("PATH", "Write this file or folder.")],
    report: Annotated[Path | None, typer.Argument(metavar="[REPORT]", help=_REPORT)] = None,
    lab: Annotated[str | None, option("NAME", "Make a grader for this lab.")] = None,
    course: CourseFolder = None,
    rubric: RubricName = None,
    variants: Variants = False,
    image: Annotated[str, option("NAME", "Have PrairieLearn use this image.")] = "batchlab-grader",
    title: Annotated[str | None, option("TEXT", "Give Canvas's column this heading.")] = None,
    worksheet: Annotated[Path | None, option("FILE", "Fill in this worksheet of Moodle's.")] = None,
    grade_column: Annotated[
        str | None, option("TEXT", "Put the grades under this heading of the worksheet.")
    ] = None,
    provisional: Annotated[
        bool, flag("Export marks as they stand, even if points await review.", "--provisional")
    ] = False,
    force: Force = False,
) -> None:
    if platform in (Platform.CANVAS, Platform.MOODLE):
        if not report:
            raise typer.BadParameter(f"{platform} needs the report that `batchlab grade` wrote.")
        if platform is Platform.MOODLE and not worksheet:
            raise typer.BadParameter("moodle needs --worksheet, as downloaded from the assignment.")
        sheet = worksheet if platform is Platform.MOODLE else None
        data = _gradebook(report, title, sheet, grade_column, provisional)
        write_folder(out.parent, {out.name: data}, replace=force)
        print(f"Wrote {out}.")
        return
    if not lab:
        raise typer.BadParameter(f"{platform} needs --lab.")
    chosen, taught = catalog.load(lab), load_course(course)
    settings = (chosen, taught, taught.rubric(chosen, rubric).standard, variants)
    if platform is Platform.GRADESCOPE:
        write_folder(out.parent, {out.name: packages.gradescope(*settings)}, replace=force)
    else:
        write_folder(out, packages.prairielearn(*settings, image), replace=force)
    secrecy = (
        "Keep it from students: it holds this lab's key."
        if taught.secret
        else "The course has no secret."
    )
    print(f"Wrote {out}. {secrecy}")


def _gradebook(
    path: Path, title: str | None, worksheet: Path | None, column: str | None, provisional: bool
) -> bytes:
    path = path / "report.json" if path.is_dir() else path
    report = read_report(path)
    everyone, layout = report.submissions, report.cohort and report.cohort.layout
    if layout:
        overrides.check_applied(path.parent, everyone)
    marks, warnings = gradebooks.exportable(everyone, provisional=provisional)
    if not provisional and any(mark.awaiting_points for mark in everyone):
        warnings.append("With --provisional, marks that await review are exported as they stand.")
    if waiting := len(queue.waiting(report)):
        warnings.append(f"Need attention: {waiting}. `batchlab review` shows them.")
    if worksheet:
        data, unplaced = moodle.filled(marks, worksheet, column, from_moodle=layout == "moodle")
        warnings += unplaced
    else:
        title, most = title or everyone[0].lab, max(mark.max_score for mark in everyone)
        data = gradebooks.canvas(marks, title, most, from_canvas=layout == "canvas")
    for warning in warnings:
        print(printable(f"Warning: {warning}"))
    return data
