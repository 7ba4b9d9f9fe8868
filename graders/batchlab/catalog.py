"""Finds the labs, and imports each only when it is needed.

Ours are the modules in checks/. Others are packages: in the folder that $BATCHLAB_LABS names, or
installed with an entry point in the group `batchlab.labs`.
"""

import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from batchlab import labs
from batchlab.core.folder import Folder
from batchlab.core.lab import Lab
from batchlab.core.storage import CHECKS
from batchlab_reference.errors import InputError

VARIABLE = "BATCHLAB_LABS"
OUTSIDE_CHECKS = CHECKS / "test_outside_labs.py"
"""The file under which pytest lists the rules of a lab that is not ours."""


class OutsideLab(NamedTuple):
    module: str
    attribute: str
    package: Path
    requirements: tuple[str, ...] = ()


@cache
def bundled() -> dict[str, Path]:
    modules = (path for path in sorted(CHECKS.glob("test_*.py")) if path != OUTSIDE_CHECKS)
    return {path.stem.removeprefix("test_").replace("_", "-"): path for path in modules}


def outside() -> dict[str, OutsideLab]:
    found: dict[str, OutsideLab] = {}
    for name, lab in (*_in_folder(), *_installed()):
        if name in bundled():
            raise InputError(lab.package, "batchlab has a lab of this name. Choose another.")
        if (first := found.setdefault(name, lab).package) != lab.package:
            raise InputError(lab.package, f"the lab {name} is at {first} too. Keep one of the two.")
    return found


def names() -> Iterator[str]:
    yield from bundled()
    yield from outside()


@cache
def load(name: str) -> Lab[Any]:
    # The search for entry points is slow, so a check of one of our labs goes without it.
    others = outside() if name not in bundled() or os.environ.get(VARIABLE) else {}
    if name in bundled():
        return _load_checks(bundled()[name])
    if not (source := others.get(name)):
        raise InputError(repr(name), f"there is no such lab. The labs are: {', '.join(names())}.")
    module = importlib.import_module(source.module)
    lab = getattr(module, source.attribute, None)
    if not isinstance(lab, Lab) or getattr(lab, "name", None) != name or not lab.steps:
        cause = f"this should define {source.attribute}, a lab named {name} that has steps."
        raise InputError(module.__file__, cause)
    return lab


def load_all(only: str | None = None) -> list[Lab[Any]]:
    return [load(name) for name in ([only] if only else names())]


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


def _load_checks(path: Path) -> Lab[Any]:
    """Compiled here, as `python -O` would drop the assertions and pytest would print values."""
    module: dict[str, Any] = {"__name__": f"checks.{path.stem}", "__optimize__": 0}
    exec(compile(path.read_bytes(), path, "exec", optimize=0), module)
    lab: Lab[Any] = module["LAB"]
    return lab


def _in_folder() -> Iterator[tuple[str, OutsideLab]]:
    if not (named := os.environ.get(VARIABLE)):
        return
    if not os.path.isdir(folder := os.path.realpath(named)):
        raise InputError(f"${VARIABLE}", f"there is no folder {named}.")
    # Python knows cached code by size and time to the second, so it can miss an edit to a rule.
    sys.dont_write_bytecode = True
    if folder not in labs.__path__:
        labs.__path__.append(folder)
    for _, name, is_package in pkgutil.iter_modules([folder]):
        if is_package:
            lab = OutsideLab(f"{labs.__name__}.{name}", "LAB", Path(folder, name))
            yield name.replace("_", "-"), lab


def _installed() -> Iterator[tuple[str, OutsideLab]]:
    from importlib.metadata import entry_points

    for point in entry_points(group=labs.__name__):
        spec = importlib.util.find_spec(point.module.partition(".")[0])
        # A folder of its own can be hidden from students' scripts, and packed into a grader.
        if not spec or not spec.submodule_search_locations:
            raise InputError(f"The entry point {point.name}", f"{point.module} is no package.")
        package = Path(spec.submodule_search_locations[0]).resolve()
        needs = tuple((point.dist and point.dist.requires) or ())
        yield point.name, OutsideLab(point.module, point.attr or "LAB", package, needs)
