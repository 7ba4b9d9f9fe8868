"""A course folder: a name, a secret, and each lab's workload and rubric. fixtures/ is one too."""

import hashlib
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batchlab.core.model import Lab, Limits, Rubric, Standard
from batchlab.core.storage import FIXTURES
from batchlab.readers.documents import read_document
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

SETTINGS = "course.yaml"
SECRET = "secret.txt"
RUBRIC = "rubric.yaml"
EXPECTED = "expected.json"
EXAMPLE = "example"

# For what an instructor's own lab leaves out of its rubric.
_USUAL: dict[str, Any] = {
    "rubric": "lab",
    "unverified": "award",
    "tolerances": {"answer": 0.02, "script": 0.001},
    "limits": {"seconds": 60, "memory_mb": 1024, "output_mb": 16, "disk_mb": 64, "processes": 64},
}


@dataclass(frozen=True)
class Course:
    folder: Path
    name: str
    secret: str = ""

    @property
    def is_bundled(self) -> bool:
        return self.folder == FIXTURES

    def file(self, lab: Lab[Any], name: str) -> Path:
        """The course's own file, or ours if the course has no folder for this lab."""
        own = self.folder / lab.name
        return (own if own.is_dir() else lab.folder) / name

    def rubric(self, lab: Lab[Any], standard: Standard | None = None) -> Rubric:
        """What the course's file leaves out keeps our value, so it opens in later releases."""
        path, ours = self.file(lab, RUBRIC), lab.folder / RUBRIC
        settings = read_document(ours, "rubric")
        for section, usual in _USUAL.items():
            own = settings.setdefault(section, usual)
            if isinstance(own, dict) and own.keys() <= usual.keys():
                settings[section] = usual | own
        if set(settings.get("points", ())) != {str(step.number) for step in lab.steps}:
            raise InputError(ours, f"give points for each of the lab's {len(lab.steps)} steps.")
        for section, value in (read_document(path, "rubric") if path != ours else {}).items():
            if isinstance(value, dict):
                if unknown := value.keys() - settings[section].keys():
                    known = ", ".join(settings[section])
                    raise InputError(path, f"{section} has {min(unknown)}, but only takes {known}.")
                value = settings[section] | value
            settings[section] = value
        if settings["lab"] != lab.name:
            raise InputError(path, f"this is a rubric for {settings['lab']}, not for {lab.name}.")
        return Rubric(
            standard=standard or Standard(settings["rubric"]),
            points={int(step): points for step, points in settings["points"].items()},
            tolerances=settings["tolerances"],
            withhold_unverified=settings["unverified"] == "withhold",
            limits=Limits(**settings["limits"]),
        )

    def variant_seed(self, lab: Lab[Any], student: str) -> str:
        return _seed("variant", lab.name, self.name, student)

    def hidden_seed(self, lab: Lab[Any], student: str | None) -> str:
        return _seed("hidden", lab.name, self.name, student or "") + self.secret


def load_course(folder: Path | None) -> Course:
    folder = folder.resolve() if folder else FIXTURES
    if not (folder / SETTINGS).exists():
        raise InputError(folder, f"there is no {SETTINGS} here. `batchlab init` makes a course.")
    name = str(read_document(folder / SETTINGS, "course")["name"])
    secret = folder / SECRET
    if not secret.exists():
        return Course(folder, name)
    return Course(folder, name, decode(read_bytes(secret, MIB), str(secret)).strip())


def _seed(*parts: str) -> str:
    """Letter case, outer spaces and the encoding of accents do not change who a student is."""
    text = "\n".join(unicodedata.normalize("NFC", part).strip().casefold() for part in parts)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
