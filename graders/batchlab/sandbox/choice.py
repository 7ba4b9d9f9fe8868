"""The one place that decides how scripts are replayed."""

import os
from collections.abc import Mapping

from batchlab.core.task import Sandbox
from batchlab.sandbox import bubblewrap
from batchlab_reference.errors import InputError


def choose_sandbox(
    wanted: str | None = None,
    fallback: Sandbox | None = Sandbox.REDIRECT,
    remote: Mapping[str, str | None] | None = None,
    *,
    local: bool = True,
) -> Sandbox:
    """Bubblewrap if every machine has it, so that all students are treated alike.

    `remote` gives what stands in its way on each other machine. With no `fallback`, it is required.
    """
    wanted = wanted or os.environ.get("BATCHLAB_SANDBOX") or "auto"
    if wanted not in ("auto", Sandbox.BUBBLEWRAP, Sandbox.REDIRECT):
        raise InputError(f"sandbox {wanted!r}", "choose auto, bubblewrap or redirect.")
    obstacles = dict(remote or {})
    if wanted == Sandbox.REDIRECT:
        obstacles["--sandbox"] = "redirected paths are no sandbox"
    elif local:
        obstacles["This machine"] = bubblewrap.obstacle()
    for place, obstacle in obstacles.items():
        if not obstacle:
            continue
        if wanted == Sandbox.BUBBLEWRAP:
            raise InputError(place, f"{obstacle}, and --sandbox asks for it.")
        if not fallback:
            raise InputError(
                place,
                f"{obstacle}, so students' code would run with all your rights. Set up "
                "bubblewrap, or pass --allow-unisolated if you trust every upload.",
            )
        return fallback
    return Sandbox.BUBBLEWRAP
