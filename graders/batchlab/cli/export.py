"""`batchlab export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli._options import CourseFolder, Force, RubricName, Variants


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
    from batchlab.core.storage import write_folder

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
    from batchlab.authoring import packages
    from batchlab.course.assignment import open_course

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
    from batchlab.cohort import overrides
    from batchlab.core.text import printable
    from batchlab.reports import gradebooks, json_report, moodle

    path = path / "report.json" if path.is_dir() else path
    report = json_report.read(path)
    everyone, layout = report["submissions"], report.get("cohort", {}).get("layout")
    if layout:
        overrides.check_applied(path.parent, everyone)
    entries, warnings = gradebooks.exportable(report)
    if worksheet:
        data, unplaced = moodle.filled(entries, worksheet, column, from_moodle=layout == "moodle")
        warnings += unplaced
    else:
        title, most = title or everyone[0]["lab"], max(entry["max_score"] for entry in everyone)
        data = gradebooks.canvas(entries, title, most, from_canvas=layout == "canvas")
    for warning in warnings:
        print(printable(f"Warning: {warning}"))
    return data
