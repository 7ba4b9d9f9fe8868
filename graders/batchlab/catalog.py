"""Finds the labs. Each is a package under `batchlab.labs`, imported only when it is needed."""

import importlib
import pkgutil
from typing import Any

from batchlab import labs
from batchlab.model import Lab
from batchlab.submission.folder import Folder
from batchlab_reference.formats.text import InputError


def names() -> list[str]:
    packages = pkgutil.iter_modules(labs.__path__)
    return sorted(package.name.replace("_", "-") for package in packages if package.ispkg)


def load(name: str) -> Lab[Any]:
    if name not in names():
        raise InputError(repr(name), f"there is no such lab. The labs are: {', '.join(names())}.")
    lab: Lab[Any] = importlib.import_module(f"{labs.__name__}.{name.replace('-', '_')}").LAB
    return lab


def load_all() -> list[Lab[Any]]:
    return [load(name) for name in names()]


def recognise(folder: Folder) -> Lab[Any] | None:
    """The lab that has the most of its files in the folder."""

    def present(lab: Lab[Any]) -> int:
        return sum(folder.find(name) is not None for name in lab.files)

    best = max(load_all(), key=present)
    return best if present(best) else None
