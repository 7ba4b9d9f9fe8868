"""`batchlab export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli._options import CourseFolder, Force, RubricName, Variants
from batchlab_reference.formats.text import MIB, InputError, parse_json, read_bytes


class Platform(StrEnum):
    GRADESCOPE = "gradescope"
    PRAIRIELEARN = "prairielearn"
    CANVAS = "canvas"
    MOODLE = "moodle"


def command(
    platform: Platform,
    out: Annotated[Path, typer.Option(metavar="PATH", help="The file or folder to write.")],
    report: Annotated[
        Path | None,
        typer.Argument(metavar="[REPORT]", help="Canvas, Moodle: report.json, or its folder."),
    ] = None,
    lab: Annotated[
        str | None, typer.Option(metavar="NAME", help="Gradescope, PrairieLearn: the lab.")
    ] = None,
    course: CourseFolder = None,
    rubric: RubricName = None,
    variants: Variants = False,
    image: Annotated[
        str, typer.Option(metavar="NAME", help="PrairieLearn: the image that you build.")
    ] = "batchlab-grader",
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Canvas: the assignment's column.")
    ] = None,
    worksheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Moodle: the grading worksheet to fill in.")
    ] = None,
    grade_column: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Moodle: the grade's heading.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a grader for Gradescope or PrairieLearn, or a gradebook for Canvas or Moodle."""
    from batchlab.storage import write_folder

    if platform in (Platform.CANVAS, Platform.MOODLE):
        if not report:
            raise typer.BadParameter(f"{platform} needs the report that `batchlab grade` wrote.")
        if platform is Platform.MOODLE and not worksheet:
            raise typer.BadParameter("moodle needs --worksheet, as downloaded from the assignment.")
        data = _gradebook(
            report, title, worksheet if platform is Platform.MOODLE else None, grade_column
        )
        write_folder(out.parent, {out.name: data}, replace=force)
        print(f"Wrote {out}.")
        return

    from batchlab import catalog
    from batchlab.assignment import open_course
    from batchlab.authoring import packages

    if not lab:
        raise typer.BadParameter(f"{platform} needs --lab.")
    chosen, taught = catalog.load(lab), open_course(course)
    settings = (chosen, taught, taught.rubric(chosen, rubric).standard, variants)
    if platform is Platform.GRADESCOPE:
        write_folder(out.parent, {out.name: packages.gradescope(*settings)}, replace=force)
    else:
        write_folder(out, packages.prairielearn(*settings, image), replace=force)
    secrecy = "It holds the course's secret." if taught.secret else "The course has no secret."
    print(f"Wrote {out}. {secrecy}")


def _gradebook(path: Path, title: str | None, worksheet: Path | None, column: str | None) -> bytes:
    from batchlab.reports import gradebooks
    from batchlab.reports.json_report import has_error
    from batchlab.sandbox.runs import printable
    from batchlab.submission.documents import validate

    path = path / "report.json" if path.is_dir() else path
    report = parse_json(read_bytes(path, 1024 * MIB), str(path))
    validate(report, "report", str(path), {})
    entries = report["submissions"]
    if not entries:
        raise InputError(path, "the report holds no submission.")
    warnings = [f"{e['id']} has no mark yet, and is left out." for e in entries if has_error(e)]
    if worksheet:
        data, unplaced = gradebooks.moodle(report, worksheet, column)
        if len(unplaced) == len(entries):
            raise InputError(worksheet, "none of its rows is a student in the report.")
        warnings += [f"{id} is not in the worksheet." for id in unplaced]
    else:
        data = gradebooks.canvas(report, title or entries[0]["lab"])
    for warning in warnings:
        print(printable(f"Warning: {warning}"))
    return data
