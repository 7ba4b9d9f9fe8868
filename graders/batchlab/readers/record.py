"""The note that `batchlab start` leaves in a folder: which lab, whose variant, which course."""

import json
from dataclasses import asdict, dataclass

from batchlab.core.folder import Folder
from batchlab_reference.errors import InputError, check_format
from batchlab_reference.formats.text import parse_json

NAME = "batchlab.json"
FORMAT = 1


@dataclass(frozen=True)
class Record:
    lab: str
    course: str
    student: str | None = None

    def dump(self) -> bytes:
        return (json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n").encode()


def read_record(folder: Folder) -> Record | None:
    if not folder.find(NAME):
        return None
    return parse_record(folder.read(NAME))


def parse_record(data: bytes) -> Record:
    match parse_json(data, NAME):
        case {"format": 1, "lab": str(lab), "course": str(course), **rest} if isinstance(
            student := rest.get("student"), str | None
        ):
            return Record(lab, course, student)
        case {"format": version}:
            check_format(NAME, version, FORMAT)
    raise InputError(NAME, "this is not the record that `batchlab start` wrote.")
