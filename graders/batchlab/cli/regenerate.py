"""Make the expected values and worked examples again."""

from typing import Annotated

import typer

from batchlab import catalog
from batchlab.authoring.regenerate import plan
from batchlab.cli._options import CourseFolder, Force, LabFilter, SandboxMode, flag
from batchlab.core.storage import IS_CHECKOUT
from batchlab.course.settings import load_course
from batchlab.sandbox.bubblewrap import choose_sandbox
from batchlab_reference.errors import InputError


def command(
    check: Annotated[bool, flag("Write nothing, and exit 1 on a change.", "--check")] = False,
    course: CourseFolder = None,
    lab: LabFilter = None,
    sandbox: SandboxMode = None,
    force: Force = False,
) -> None:
    chosen, sound = load_course(course), True
    for one in catalog.load_all(lab):
        if not (chosen.folder / one.name).is_dir():
            print(f"{one.name}: the course has no folder for this lab, so ours is used")
            continue
        found = plan(one, chosen, choose_sandbox(sandbox))
        if found.files and not check:
            if chosen.is_bundled and not IS_CHECKOUT:
                raise InputError(chosen.folder, "installed files stay as they are. Pass --course.")
            found.apply(force=force)
        state = "up to date" if not found.files else "out of date" if check else "regenerated"
        print(f"{one.name}: {state}")
        for prefix, lines in (
            ("", found.changes),
            ("warning: ", found.warnings),
            ("the reference solution fails ", found.failures),
        ):
            for line in lines:
                print(f"  {prefix}{line}")
        sound &= not found.failures and not (check and found.files)
    raise typer.Exit(0 if sound else 1)
