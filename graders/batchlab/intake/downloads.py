"""A cohort's uploads: folders, repositories, or a download from Gradescope, Canvas or Moodle."""

import filecmp
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from batchlab.core.folder import is_junk
from batchlab.course.roster import CANVAS, EMAIL, MOODLE, SIS, Roster
from batchlab.intake import archives
from batchlab.intake.details import ANONYMOUS, ATTACHED_AS, ATTACHMENT, OWNER, UploadDetails
from batchlab.intake.loose_files import numbered
from batchlab.intake.repositories import git_folder
from batchlab.intake.uploads import Upload
from batchlab.readers.times import parse_time
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

_METADATA = "submission_metadata.yml"
_MAX_METADATA_BYTES = 512 * MIB
_MAX_RECORDS = 100_000
_MAX_DEPTH = 200
_READ = {"submitters", "created_at", "name", "sid", "email"}
"""The rest of the metadata is every past result, which can be huge."""
_ATTACHED = r"(?:(\d+)_(.+)|((?:text|link)\.html))"
_AFTER_THE_NAME = re.compile(rf"(_LATE|_late)?_(\d+)_{_ATTACHED}")
_ANONYMOUS = re.compile(rf"(LATE_)?anon_([A-Za-z0-9]{{5}})_{_ATTACHED}")
_MOODLE = re.compile(r"(.*?)(?:_(\d+))?_assignsubmission_[a-z]+_?(.*)")
_HIDDEN = "Canvas hides whose this is. Turn off anonymous grading, and download it again."
_NO_GROUP = "Moodle files this under no group. Choose its owner in the review."

LAYOUTS = {
    "folders": "a folder or archive for each student, named by their id",
    "git": "a git repository for each student",
    "gradescope": "Gradescope's export",
    "canvas": "Canvas's download",
    "moodle": "Moodle's download",
}


@dataclass(frozen=True)
class Download:
    layout: str
    found: list[Upload]
    """Under the platform's ids, of which two may be the same."""
    ignored: list[str]
    entries: list[Path] = field(default_factory=list)

    def read_with(self, roster: Roster | None) -> Self:
        """A roster tells which of the numbers in the name of a file from Canvas is the user's."""
        if self.layout != "canvas" or not (roster and (found := _canvas(self.entries, roster))):
            return self
        return replace(self, found=found + [one for one in self.found if not one.details.ids])

    @property
    def uploads(self) -> list[Upload]:
        return with_distinct_ids(self.found)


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
        # A lone repository is a student's, unless the instructor keeps the class's work in one.
        if git_folder(only[0]) and not any(map(git_folder, _entries(only[0], out))):
            entries = inner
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
    # An archive that the student has sent again is not somebody else's upload.
    used |= {
        entry
        for entry in entries
        if layout == "canvas" and entry.is_file() and any(_readings(entry))
    }
    strays = [entry for entry in entries if entry not in used and entry.name != _METADATA]
    if layout != "folders":
        uploads += _plain(strays)
    elif 2 * sum(bool(git_folder(path)) for path in used) > len(used):
        layout, uploads = "git", list(map(_without_git_suffix, uploads))
    ignored = [_clean(entry.name) for entry in strays if not _is_upload(entry)]
    return Download(layout, uploads, ignored, entries)


def _entries(folder: Path, out: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not is_junk(p.name) and p != out)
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


def _without_git_suffix(upload: Upload) -> Upload:
    id = upload.id.removesuffix(".git")
    return replace(upload, id=id, variant=id)


def _platform(entries: list[Path]) -> tuple[str, list[Upload]] | None:
    for layout, reader in (("gradescope", _gradescope), ("moodle", _moodle), ("canvas", _canvas)):
        if uploads := reader(entries):
            return layout, uploads
    return None


def _moodle(entries: list[Path]) -> list[Upload]:
    parts = defaultdict(list)
    for entry in entries:
        if match := _MOODLE.fullmatch(entry.name):
            parts[match[2], _clean(match[1])].append((match[3] or entry.name, entry))
    # The default group, of all who are in no other, has no number.
    return [
        Upload(id, tuple(found), id, name, details=UploadDetails({MOODLE: id}))
        if id
        else Upload(name, tuple(found), name, details=UploadDetails(doubts={OWNER: _NO_GROUP}))
        for (id, name), found in parts.items()
    ]


class _CanvasFile(NamedTuple):
    path: Path
    sender: str
    """A student's name or a group's. It is empty under anonymous grading."""
    is_late: bool
    user: str
    attachment: str
    name: str


def _readings(path: Path) -> Iterator[_CanvasFile]:
    """A group's name may end in a number, and a file's may begin with one."""
    ends = (end for end, sign in enumerate(path.name) if end and sign == "_")
    found = [_AFTER_THE_NAME.fullmatch(path.name, end) for end in ends]
    anonymous = _ANONYMOUS.fullmatch(path.name)
    for match in [anonymous] if anonymous else filter(None, found):
        late, user, attachment, name, page = match.groups("")
        yield _CanvasFile(
            path, path.name[: match.start()], bool(late), user, attachment, name or page
        )


def _likeliest(entries: list[Path], roster: Roster | None) -> list[_CanvasFile]:
    readings = [[*_readings(path)] for path in entries if not path.is_dir()]
    certain = {own[0].user: own[0].sender for own in readings if len(own) == 1}

    def rank(file: _CanvasFile) -> tuple[bool, ...]:
        known = (roster.group(file.sender), roster.find(file.user, CANVAS)) if roster else ()
        # Without a roster, the 1 of team_1_4711_900001 is too short for a user's number.
        is_long = len(file.user) > 2 and len(file.attachment) > 2
        is_free = certain.get(file.user, file.sender) == file.sender
        return file.is_late, *map(bool, known), is_long and is_free

    return [max(own, key=rank) for own in readings if own]


def _canvas(entries: list[Path], roster: Roster | None = None) -> list[Upload]:
    files = _likeliest(entries, roster)
    sent, attached = defaultdict(list), defaultdict(list)
    for file in sorted(files, key=lambda file: int(file.attachment or 0)):
        sent[file.user].append(file)
        attached[file.attachment or file.path.name].append(file)
    # ada_2026_01_lab.zip and bo_2026_01_lab.zip have the shape, but those are not ids.
    if len({(file.user, file.sender) for file in files}) > len(sent):
        return []
    if 2 * len(files) < len(entries) or not all(map(_is_one_file, attached.values())):
        return []
    return [
        _canvas_upload(own, sorted(one.user for one in attached.get(own[-1].attachment, own[-1:])))
        for own in sent.values()
    ]


def _is_one_file(copies: list[_CanvasFile]) -> bool:
    """Members of a group who are graded one by one each have a copy of its attachment."""
    first, *rest = copies
    with suppress(OSError):
        return all(
            one.name == first.name and filecmp.cmp(one.path, first.path, shallow=False)
            for one in rest
        )
    return False


def _canvas_upload(files: list[_CanvasFile], team: list[str]) -> Upload:
    last, is_late = files[-1], any(file.is_late for file in files)
    id, name = last.user, last.sender and _clean(last.sender)
    ids = {CANVAS if name else ANONYMOUS: id}
    if last.attachment:
        kind = _clean(last.name.rpartition(".")[2].lower())
        ids |= {ATTACHMENT: last.attachment, ATTACHED_AS: kind}
    details = UploadDetails(ids, is_late=is_late)
    if not name:
        id, details = f"anon_{id}", details.with_doubt(OWNER, _HIDDEN)
    parts = _newest([(file.name, file.path) for file in files])
    notes = ("Canvas marks it late.",) * is_late
    upload = Upload(id, parts, id, name, notes, dated=True, details=details)
    return replace(upload, variant=team[0], other_ids=tuple(team)) if team[1:] else upload


def _newest(files: list[tuple[str, Path]]) -> tuple[tuple[str, Path], ...]:
    """Canvas calls a resubmitted lab.zip lab-1.zip. If both are there, the later one counts."""
    kept: dict[str, tuple[str, Path]] = {}
    for name, path in files:
        key = numbered(name)[0] if archives.SUFFIX.search(name) else name
        kept.pop(key, None)
        kept[key] = name, path
    return tuple(kept.values())


def _gradescope(entries: list[Path]) -> list[Upload]:
    by_name = {entry.name: entry for entry in entries}
    if _METADATA not in by_name:
        return []
    path, uploads = by_name[_METADATA], []
    for folder, record in _metadata(path).items():
        people, time = _submitters(record, path, folder), None
        if isinstance(created := record.get("created_at"), str):
            with suppress(ValueError):
                time = parse_time(created, None)
        ids = [_clean(gradescope_id(person) or folder) for person in people]
        parts = ((folder, by_name[folder]),) if folder in by_name else ()
        notes, first = (f"A group's upload: {', '.join(sorted(ids))}.",) * (len(ids) > 1), min(ids)
        for student, person in zip(ids, people, strict=True):
            upload = Upload(student, parts, first, _clean(person.get("name") or student), notes)
            details = UploadDetails(_known_by(person), time)
            uploads.append(replace(upload, other_ids=gradescope_ids(people), details=details))
    if not uploads:
        raise InputError(path, "the file lists no submission.")
    return uploads


def gradescope_id(person: dict[str, str]) -> str:
    return str(person.get("sid") or person.get("email") or person.get("name") or "")


def gradescope_ids(people: list[dict[str, str]]) -> tuple[str, ...]:
    return tuple(id for person in people for id in _known_by(person).values())


def _known_by(person: dict[str, str]) -> dict[str, str]:
    keys = {SIS: "sid", EMAIL: "email"}
    return {kind: _clean(str(person[key])) for kind, key in keys.items() if person.get(key)}


def _metadata(path: Path) -> dict[str, Any]:
    """Ruby writes it, with tags, aliases and depths that a person's YAML may not have."""
    # Gradescope may end a record with `...`, and begin no new document after it.
    text = re.sub(r"(?m)^\.\.\.$", "", decode(read_bytes(path, _MAX_METADATA_BYTES), str(path)))
    events, anchors = yaml.parse(text, yaml.CBaseLoader), dict[str | None, Any]()

    def value(event: Any, depth: int) -> Any:
        """Every value stays text, so an id of 007 stays 007."""
        if depth > _MAX_DEPTH:
            raise InputError(path, "this is nested too deeply.", event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            return anchors.get(event.anchor)
        if isinstance(event, yaml.ScalarEvent):
            found: Any = event.value if event.style or event.value not in ("~", "null") else ""
        else:
            inside = takewhile(lambda one: not isinstance(one, yaml.CollectionEndEvent), events)
            found = [value(one, depth + 1) for one in inside]
        if isinstance(event, yaml.MappingStartEvent):
            keys = (key.lstrip(":") if isinstance(key, str) else "" for key in found[::2])
            pairs = zip(keys, found[1::2], strict=True)
            found = {key: own for key, own in pairs if not depth or key in _READ}
        anchors[event.anchor] = found
        return found

    try:
        tops = [value(event, 0) for event in events if isinstance(event, yaml.MappingStartEvent)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = "this is not valid YAML. Export the submissions again."
        raise InputError(path, cause, mark and mark.line + 1) from None
    records = {key: top[key] for top in tops for key in top if key.startswith("submission_")}
    if len(records) > _MAX_RECORDS:
        raise InputError(path, f"the file lists over {_MAX_RECORDS:,} submissions.")
    return records


def _submitters(record: Any, path: Path, folder: str) -> list[dict[str, str]]:
    match record:
        case {"submitters": "" | []}:
            return [{}]
        case {"submitters": [*people]} if all(isinstance(one, dict) for one in people):
            return [{key: one[key] for key in one if isinstance(one[key], str)} for one in people]
    # The folder's name is no stand-in: it would pick another variant, and match no gradebook.
    raise InputError(path, f"the submitters of {folder} cannot be read.")


def label(upload: Upload) -> str:
    return _clean(upload.parts[0][0]) if upload.parts else "an empty upload"


def with_distinct_ids(uploads: list[Upload]) -> list[Upload]:
    """Two uploads with one id are both graded: it is not for us to choose between them."""
    total, seen, distinct = Counter(upload.id for upload in uploads), Counter[str](), []
    for upload in uploads:
        seen[upload.id] += 1
        if total[upload.id] > 1:
            note = f"{upload.id} has {total[upload.id]} uploads. This one is {label(upload)}."
            id = upload.id if seen[upload.id] == 1 else f"{upload.id} #{seen[upload.id]}"
            upload = replace(upload, id=id, notes=(*upload.notes, note))
        distinct.append(upload)
    return sorted(distinct, key=lambda upload: upload.id)
