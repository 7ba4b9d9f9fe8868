"""Check a submission. The exit code is 0 if every step passed, and 1 if one did not."""

import os
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli import _options as shared
from batchlab.cli._options import flag, option
from batchlab.core.storage import CHECKS, SUITE

_FOLDER = "Check this folder. The default is $BATCHLAB_SUBMISSION, ./submission or /root/lb2."


def command(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help=_FOLDER)] = None,
    submission: Annotated[Path | None, option("DIR", "This is another way to give DIR.")] = None,
    lab: shared.LabGuess = None,
    rubric: shared.RubricName = None,
    student: shared.Student = None,
    workload: shared.WorkloadFile = None,
    course: shared.CourseFolder = None,
    report: Annotated[Path | None, option("FILE", "Write the report, as JSON.")] = None,
    junitxml: Annotated[Path | None, option("FILE", "Write the results as JUnit XML.")] = None,
    show_expected: Annotated[
        bool, flag("Add the reference's numbers to failures.", "--show-expected")
    ] = False,
    sandbox: shared.SandboxMode = None,
    script_timeout: shared.ScriptTimeout = None,
    keyword: Annotated[str | None, option("TEXT", "List only the rules that match.", "-k")] = None,
    workers: Annotated[str | None, option("N", "Use this many xdist workers.", "-n")] = None,
    verbose: Annotated[bool, flag("List every rule.", "--verbose", "-v")] = False,
    quiet: Annotated[bool, flag("Leave out pytest's header.", "--quiet", "-q")] = False,
) -> None:
    import pytest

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
    # No configuration, conftest.py or plugin but ours has a say in a grade.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    own = ["-c", str(CHECKS / "check.ini"), f"--rootdir={SUITE}", "--noconftest", str(CHECKS)]
    raise typer.Exit(pytest.main([*own, *arguments]))
