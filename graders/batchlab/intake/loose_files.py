"""What a lab's finished work looks like, and how loose files are put back into that shape.

Platforms number the names of loose files, and drop their folders.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import permutations

from batchlab.readers import manifest
from batchlab_reference.errors import InputError

Files = dict[str, bytes]

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_COPY_NUMBER = re.compile(rf"(.+?)(?:-(\d{{1,4}})| ?\((\d{{1,4}})\)|-{_UUID})(\.\w+)")
_AFTER_ANY_NUMBER = 10_000
"""When Canvas has run out of numbers, it takes a UUID."""
_Copies = dict[str, list[str]]
"""For each name, the numbered files at the top that may be copies of it, the latest last."""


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
    return (
        (found[1] + found[4], int(found[2] or found[3] or _AFTER_ANY_NUMBER))
        if found
        else (name, -1)
    )


def canonical(path: str) -> str:
    """A file's name as a lab would spell it."""
    return re.sub(r"\.yml$", ".yaml", numbered(path.rpartition("/")[2])[0].lower())


def is_manifest(path: str) -> bool:
    return canonical(path) == manifest.NAME


def under(folder: str, files: Files) -> Files:
    """`folder` ends in a slash, or is empty."""
    return {path[len(folder) :]: data for path, data in files.items() if path.startswith(folder)}


def restored(files: Files, expected: ExpectedFiles, notes: list[str], *, dated: bool) -> Files:
    """With `dated`, the files are in the order in which they were sent."""
    files = dict(files)
    if expected.sweeps:
        _restore_sweeps(files, expected, notes, dated)
    asked_for = _named_by_scripts(files)
    for proper, (*_, name) in _copies(files, keep=()).items():
        # step-5.py and step-6.py are two files, and so are two that a script names.
        ours = canonical(name) in expected.names or proper.lower() == "run.sh"
        if ours or (proper in asked_for and name not in asked_for):
            _rename(files, name, proper, notes, dated)
    return files


def _copies(files: Files, keep: Collection[str]) -> _Copies:
    copies = defaultdict(list)
    for name in sorted((name for name in files if "/" not in name), key=numbered):
        if (proper := numbered(name)[0]) != name and name not in keep:
            copies[proper].append(name)
    return dict(copies)


def _named_by_scripts(files: Files) -> set[str]:
    code = b"\n".join(data for name, data in files.items() if name.endswith((".py", ".sh")))
    text = code.decode(errors="replace")
    modules = re.findall(r"\b(?:import|from) +(\w++(?: *+, *+\w++)*+)", text)
    return {
        *(f"{module.strip()}.py" for listed in modules for module in listed.split(",")),
        *re.findall(r"[\w.-]++", text),
    }


def _rename(files: Files, name: str, proper: str, notes: list[str], dated: bool) -> None:
    if proper in files and not (dated and _is_later(files, name, proper)):
        notes.append(f"{proper} was graded, and {name} was not taken for it.")
    else:
        files[proper] = files.pop(name)
        notes.append(f"{name} was read as {proper}.")


def _is_later(files: Files, name: str, other: str) -> bool:
    return next(path for path in files if path in (name, other)) == other


def _restore_sweeps(files: Files, expected: ExpectedFiles, notes: list[str], dated: bool) -> None:
    loose = sorted((name for name in files if "/" not in name and is_manifest(name)), key=numbered)
    if not loose:
        return
    present = {path.partition("/")[0].lower() for path in files if "/" in path}
    vacant = [folder for folder in expected.sweeps if folder not in present]
    latest = loose[-len(vacant) :] if vacant else []
    listings = {name: _listed(files[name], name) for name in latest}
    if len(latest) > 1 and (places := _places(listings, vacant, expected)):
        sources = _sources(files, [path for listed in listings.values() for path in listed], dated)
        for name, folder in places.items():
            files[f"{folder}/{manifest.NAME}"] = files[name]
            files |= {f"{folder}/{p}": files[sources[p]] for p in listings[name] if p in sources}
            notes.append(f"{name} and the results that it lists were read as {folder}/.")
        for name in {*loose, *sources.values()}:
            del files[name]
        return
    # A lab finds a lone manifest wherever it is.
    proper = numbered(loose[-1])[0]
    if proper != loose[-1]:
        _rename(files, loose[-1], proper, notes, dated)
    sources = _sources(files, _listed(files[proper], proper), dated)
    moved = {path: files[name] for path, name in sources.items() if name != path}
    if moved:
        files |= moved
        notes.append(f"{len(moved)} results were read under the names that {proper} gives them.")


def _listed(data: bytes, name: str) -> list[str]:
    # The lab itself says what is wrong with a manifest.
    with suppress(InputError):
        return list(dict.fromkeys(entry.file for entry in manifest.parse(data, name)))
    return []


def _sources(files: Files, listed: Collection[str], dated: bool) -> dict[str, str]:
    """The file that holds each listed result. Of two with one name, neither is guessed."""
    paths = defaultdict(set)
    for path in listed:
        paths[path.rpartition("/")[2]].add(path)
    copies, found = _copies(files, keep=paths), {}
    for name, (path, *rivals) in paths.items():
        there = [one for one in (path, name) if one in files]
        copy = copies.get(name, [])[-1:]
        if dated and there and copy and _is_later(files, copy[0], there[0]):
            there = []
        if not rivals and (there or copy):
            found[path] = (there or copy)[0]
    return found


def _places(
    listings: dict[str, list[str]], vacant: list[str], expected: ExpectedFiles
) -> dict[str, str]:
    """Results are named for their settings, so a sweep goes where the example's is most alike."""
    own = {name: _words(listed) for name, listed in listings.items()}
    usual = {folder: _words(expected.sweeps[folder]) for folder in vacant}

    def similarity(folders: tuple[str, ...]) -> float:
        pairs = zip(own.values(), map(usual.__getitem__, folders), strict=True)
        return round(sum(len(a & b) / (len(a | b) or 1) for a, b in pairs), 9)

    best, second, *_ = sorted(permutations(vacant, len(own)), key=similarity, reverse=True)
    return dict(zip(own, best, strict=True)) if similarity(best) > similarity(second) else {}


def _words(names: Iterable[str]) -> set[str]:
    return set(re.findall(r"[a-z]+", " ".join(names).lower()))
