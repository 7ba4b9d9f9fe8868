"""Summarise a trace, a result or a log, and warn of its flaws."""

import json
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from batchlab.core.text import printable
from batchlab.tools import inspection
from batchlab_reference.formats.recognition import read_any


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file is recognised by content.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:

    contents = read_any(file)
    if as_json:
        print(json.dumps(inspection.as_json(contents), indent=2))
        return
    for line in map(printable, inspection.as_text(contents)):
        is_prose = line.startswith("Warning")
        print(textwrap.fill(line, 100, subsequent_indent="  ") if is_prose else line)
