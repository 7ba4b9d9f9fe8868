"""What a lab's finished work looks like, so that it can be found in an upload and put together."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from batchlab.readers import manifest

Files = dict[str, bytes]

_COPY_NUMBER = re.compile(r"(.+?)(?:-(\d{1,4})| ?\((\d{1,4})\))(\.\w+)")


class ExpectedFiles:
    def __init__(self, required: Collection[str], example: Collection[str] = ()) -> None:
        """`required` is what the work must hold, and `example` the paths in a worked example."""
        self.required, self._example = required, example

    @cached_property
    def names(self) -> set[str]:
        """What the lab may look for at the top. The example's helper scripts are its own affair."""
        data = (path for path in self._example if "/" not in path and not path.endswith(".py"))
        return {name.lower() for name in (*self.required, *data)}

    @cached_property
    def sweeps(self) -> dict[str, list[str]]:
        """Each folder that has a manifest, with the names of the example's results in it."""
        inside = defaultdict(list)
        for path in self._example:
            folder, _, name = path.rpartition("/")
            if folder and f"{folder}/{manifest.NAME}" in self._example and name != manifest.NAME:
                inside[folder].append(name)
        return dict(inside)

    def is_expected(self, path: str) -> bool:
        return canonical(path) in self.required


def numbered(name: str) -> tuple[str, int]:
    """The name before Canvas made it static-1.py or a browser `static (1).py`, and that number."""
    found = _COPY_NUMBER.fullmatch(name)
    return (found[1] + found[4], int(found[2] or found[3])) if found else (name, -1)


def canonical(path: str) -> str:
    """A file's name as a lab would spell it."""
    return re.sub(r"\.yml$", ".yaml", numbered(path.rpartition("/")[2])[0].lower())


def is_manifest(path: str) -> bool:
    return canonical(path) == manifest.NAME


def under(folder: str, files: Files) -> Files:
    """`folder` ends in a slash, or is empty."""
    return {path[len(folder) :]: data for path, data in files.items() if path.startswith(folder)}
