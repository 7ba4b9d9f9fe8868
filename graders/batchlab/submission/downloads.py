"""A cohort's uploads: a plain folder of them, or a download from Gradescope, Canvas or Moodle."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from batchlab.submission import archives
from batchlab.submission.folder import is_litter
from batchlab.submission.uploads import Upload
from batchlab_reference.formats.text import MIB, InputError, decode, read_bytes

_METADATA = "submission_metadata.yml"
_CANVAS = re.compile(r"(.+?)(_LATE|_late)?_(\d+)_(?:(\d+)_(.+)|((?:text|link)\.html))")
_MOODLE = re.compile(r"(.*)_(\d+)_assignsubmission_[a-z]+_?(.*)")


@dataclass(frozen=True)
class Download:
    layout: str
    uploads: list[Upload]
    ignored: list[str]


def find_uploads(folder: Path, expected: Collection[str], out: Path) -> Download:
    entries = _entries(folder, out)
    if any(entry.name.lower() in expected for entry in entries) and not any(
        map(_is_upload, entries)
    ):
        raise InputError(
            folder, "this is one submission. Give its parent, or use `batchlab check`."
        )
    # A download may sit in parent folders. A lone student's folder is no such parent.
    inner = entries
    while len(only := list(filter(_is_upload, inner))) == 1 and _is_folder(only[0]):
        if _platform(inner):
            break
        inner = _entries(only[0], out)
        if any(entry.name.lower() in expected for entry in inner):
            break
        if _platform(inner) or sum(map(_is_upload, inner)) > 1:
            entries = inner
    layout, uploads = _platform(entries) or ("folders", _plain(entries))
    if not uploads:
        raise InputError(folder, "there is no student's folder or archive here.")
    used = {path for upload in uploads for _, path in upload.parts}
    strays = [entry for entry in entries if entry not in used and entry.name != _METADATA]
    if layout != "folders":
        uploads += _plain(strays)
    ignored = [_clean(entry.name) for entry in strays if not _is_upload(entry)]
    return Download(layout, _with_distinct_ids(uploads), ignored)


def _entries(folder: Path, out: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not is_litter(p.name) and p != out)
    except OSError as error:
        raise InputError(folder, f"the folder cannot be read ({error.strerror}).") from None


def _is_folder(entry: Path) -> bool:
    return entry.is_dir() and not entry.is_symlink()


def _is_upload(entry: Path) -> bool:
    return entry.is_symlink() or entry.is_dir() or bool(archives.SUFFIX.search(entry.name))


def _clean(text: str) -> str:
    text = unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())
    return "".join(c if c.isprintable() else "?" for c in text).strip() or "?"


def _plain(entries: list[Path]) -> list[Upload]:
    uploads = []
    for entry in filter(_is_upload, entries):
        student = _clean(entry.name if entry.is_dir() else archives.SUFFIX.sub("", entry.name))
        uploads.append(Upload(student, ((entry.name, entry),), student))
    return uploads


def _platform(entries: list[Path]) -> tuple[str, list[Upload]] | None:
    for layout, reader in (("gradescope", _gradescope), ("moodle", _moodle), ("canvas", _canvas)):
        if uploads := reader(entries):
            return layout, uploads
    return None


def _moodle(entries: list[Path]) -> list[Upload]:
    parts, names = defaultdict(list), {}
    for entry in entries:
        if match := _MOODLE.fullmatch(entry.name):
            parts[match[2]].append((match[3] or entry.name, entry))
            names[match[2]] = _clean(match[1])
    return [Upload(id, tuple(found), id, names[id]) for id, found in parts.items()]


def _canvas(entries: list[Path]) -> list[Upload]:
    found = [(m, e) for e in entries if not e.is_dir() and (m := _CANVAS.fullmatch(e.name))]
    attachments = [match[4] for match, _ in found if match[4]]
    people = {(match[3], match[1]) for match, _ in found}
    # ada_2026_01_lab.zip and bo_2026_01_lab.zip have the shape, but those are not ids.
    if len(set(attachments)) < len(attachments) or len(people) > len(dict(people)):
        return []
    if 2 * len(found) < len(entries):
        return []
    parts, late, names = defaultdict(list), set(), dict(people)
    for match, entry in sorted(found, key=lambda pair: int(pair[0][4] or 0)):
        parts[match[3]].append((match[5] or match[6], entry))
        if match[2]:
            late.add(match[3])
    return [
        Upload(id, _newest(files), id, _clean(names[id]), ("Canvas marks it late.",) * (id in late))
        for id, files in parts.items()
    ]


def _newest(files: list[tuple[str, Path]]) -> tuple[tuple[str, Path], ...]:
    """Canvas calls a resubmitted static.py static-1.py. If both are there, the later one counts."""
    kept: dict[str, Path] = {}
    for name, path in files:
        first = re.sub(r"-\d+(?=\.\w+$)", "", name)
        kept[first if first in kept else name] = path
    return tuple(kept.items())


def _gradescope(entries: list[Path]) -> list[Upload]:
    by_name = {entry.name: entry for entry in entries}
    if _METADATA not in by_name:
        return []
    path, uploads = by_name[_METADATA], []
    text = re.sub(r"(?m)^\.\.\.[ \t]*$", "", decode(read_bytes(path, 512 * MIB), str(path)))
    # Each record is parsed alone, as the file holds every past result and can be huge.
    for record in re.split(r"(?m)^(?=submission_\d+:)", text)[1:]:
        folder = record.partition(":")[0]
        people = _submitters(record, path, folder)
        ids = [_clean(gradescope_id(person) or folder) for person in people]
        parts = ((folder, by_name[folder]),) if folder in by_name else ()
        for student, person in zip(ids, people, strict=True):
            notes = (f"A group's upload: {', '.join(sorted(ids))}.",) * (len(ids) > 1)
            uploads.append(
                Upload(student, parts, min(ids), _clean(person.get("name") or student), notes)
            )
    if not uploads:
        raise InputError(path, "the file lists no submission.")
    return uploads


def gradescope_id(person: dict[str, str]) -> str:
    return str(person.get("sid") or person.get("email") or person.get("name") or "")


def _submitters(record: str, path: Path, folder: str) -> list[dict[str, str]]:
    block = re.search(r"(?m)^( +):submitters:.*\n(?:\1[ -].*\n?)*", record)
    try:
        # The base loader keeps every value as text, so an id of 007 stays 007.
        people = yaml.load(block[0], yaml.BaseLoader)[":submitters"] if block else []
        found = [
            {key.lstrip(":"): value for key, value in person.items() if value not in ("~", "null")}
            for person in people
        ]
    except (yaml.YAMLError, AttributeError, TypeError):
        raise InputError(path, f"the submitters of {folder} cannot be read.") from None
    return found or [{}]


def _with_distinct_ids(uploads: list[Upload]) -> list[Upload]:
    """Two uploads with one id are both graded: it is not for us to choose between them."""
    total, seen, distinct = Counter(upload.id for upload in uploads), Counter[str](), []
    for upload in uploads:
        seen[upload.id] += 1
        if total[upload.id] > 1:
            source = _clean(upload.parts[0][0]) if upload.parts else "an empty upload"
            note = f"{upload.id} has {total[upload.id]} uploads. This one is {source}."
            id = upload.id if seen[upload.id] == 1 else f"{upload.id} #{seen[upload.id]}"
            upload = replace(upload, id=id, notes=(*upload.notes, note))
        distinct.append(upload)
    return sorted(distinct, key=lambda upload: upload.id)
