"""Finds the labs. Each is a package with a `LAB`, imported only when it is needed.

Ours are under `batchlab.labs`. An instructor's own are in the folder that $BATCHLAB_LABS names.
"""

import importlib
import os
import pkgutil
import re
from pathlib import Path
from typing import Any

from batchlab import labs
from batchlab.core.folder import Folder
from batchlab.core.model import Lab
from batchlab_reference.errors import InputError

OUTSIDE = "BATCHLAB_LABS"

_OURS = Path(labs.__file__).resolve().parent


def packages() -> dict[str, Path]:
    """Each lab's folder of code, by the lab's name."""
    ours = _packages_in(_OURS)
    if not (named := os.environ.get(OUTSIDE)):
        return ours
    if not os.path.isdir(named):
        raise InputError(f"${OUTSIDE}", f"there is no folder {named}.")
    others = _packages_in(Path(named).resolve())
    if clashes := ours.keys() & others.keys():
        raise InputError(others[min(clashes)], "batchlab has a lab of this name. Choose another.")
    return ours | others


def outside() -> dict[str, Path]:
    return {name: path for name, path in packages().items() if path.parent != _OURS}


def names() -> list[str]:
    return list(packages())


def load(name: str) -> Lab[Any]:
    if not (package := packages().get(name)):
        raise InputError(repr(name), f"there is no such lab. The labs are: {', '.join(names())}.")
    if package.parent != _OURS and str(package.parent) not in labs.__path__:
        labs.__path__.append(str(package.parent))
    lab = getattr(importlib.import_module(f"{labs.__name__}.{package.name}"), "LAB", None)
    if not isinstance(lab, Lab) or lab.name != name:
        raise InputError(package / "__init__.py", f"this should define LAB, a lab named {name}.")
    return lab


def load_all() -> list[Lab[Any]]:
    return [load(name) for name in names()]


def recognise(folder: Folder) -> Lab[Any] | None:
    """The lab that has the most of its files in the folder."""
    best, most = None, 0
    for lab in map(load, names()):
        present = [saved for name in lab.files if (saved := folder.find(name))]
        if len(present) == len(lab.files):
            return lab
        # Several labs have an answers.yaml, which says whose it is.
        named = re.compile(rb"^lab: *%s\s" % re.escape(lab.name.encode()), re.MULTILINE)
        signs = len(present) + any(named.search(folder.contents.get(n, b"")) for n in present)
        if signs > most:
            best, most = lab, signs
    return best


def _packages_in(folder: Path) -> dict[str, Path]:
    found = (package.name for package in pkgutil.iter_modules([str(folder)]) if package.ispkg)
    return {name.replace("_", "-"): folder / name for name in found}
