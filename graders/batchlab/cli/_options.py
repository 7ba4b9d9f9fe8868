"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from batchlab.core.model import Standard

LabName = Annotated[str, typer.Argument(metavar="LAB", help="A name from `batchlab labs`.")]
Destination = Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")]
LabFilter = Annotated[str | None, typer.Option("--lab", metavar="NAME", help="Only this lab.")]
Student = Annotated[str | None, typer.Option(metavar="ID", help="Use this student's variant.")]
WorkloadFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Use this workload.")]
CourseFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A course folder. Default: $BATCHLAB_COURSE, else ours."),
]
SandboxMode = Annotated[
    str | None, typer.Option(metavar="MODE", help="auto, bubblewrap or redirect.")
]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that differ.")]
RubricName = Annotated[Standard | None, typer.Option(help="Default: the course's choice.")]
ScriptTimeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="The limit for each script.")
]
Variants = Annotated[
    bool, typer.Option("--variants", help="Check each student against their own variant.")
]
