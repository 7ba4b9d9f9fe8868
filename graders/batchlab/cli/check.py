"""`batchlab check`."""

from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli._checks import run_checks
from batchlab.cli._options import (
    CourseFolder,
    RubricName,
    SandboxMode,
    ScriptTimeout,
    Student,
    WorkloadFile,
)


def command(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]", help="Default: $BATCHLAB_SUBMISSION, ./submission or /root/lb2."
        ),
    ] = None,
    submission: Annotated[Path | None, typer.Option(metavar="DIR", help="Same as DIR.")] = None,
    lab: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: what the folder shows.")
    ] = None,
    rubric: RubricName = None,
    student: Student = None,
    workload: WorkloadFile = None,
    course: CourseFolder = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JSON.")] = None,
    junitxml: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    show_expected: Annotated[
        bool, typer.Option("--show-expected", help="Add the reference's numbers to failures.")
    ] = False,
    sandbox: SandboxMode = None,
    script_timeout: ScriptTimeout = None,
    keyword: Annotated[
        str | None, typer.Option("-k", metavar="TEXT", help="Only these rules, as in pytest.")
    ] = None,
    workers: Annotated[
        str | None, typer.Option("-n", metavar="N", help="pytest-xdist workers.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every rule.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="No pytest header.")] = False,
) -> None:
    """Check a submission. Exits 0 if every step passed, and 1 if one did not."""
    if folder and submission:
        raise typer.BadParameter("give the folder once, as DIR or with --submission.")
    given = {
        "submission": folder or submission,
        "lab": lab,
        "rubric": rubric,
        "student": student,
        "workload": workload,
        "course": course,
        "report": report,
        "junitxml": junitxml,
        "script-timeout": script_timeout,
        "sandbox": sandbox,
        "numprocesses": workers,
    }
    arguments = [f"--{name}={value}" for name, value in given.items() if value is not None]
    arguments += ["--show-expected"] * show_expected + ["-v"] * verbose + ["-q"] * quiet
    arguments += ["-k", keyword] if keyword else []
    arguments += ["-p", "xdist.plugin"] if workers else []
    raise typer.Exit(run_checks(arguments))
