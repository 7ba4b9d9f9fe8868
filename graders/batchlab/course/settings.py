"""A course folder: a name, a secret, and each lab's workload and rubric. fixtures/ is one too."""

import hashlib
import hmac
import json
import os
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from batchlab.core.draw import Draw
from batchlab.core.lab import Lab
from batchlab.core.result import tidy
from batchlab.core.script_run import Limits
from batchlab.core.storage import FIXTURES, digest
from batchlab.core.task import Rubric, RubricName, Workload
from batchlab.exam.plan import check_choice
from batchlab.readers.documents import is_on, read_document
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

VARIABLE = "BATCHLAB_COURSE"
SETTINGS = "course.yaml"
SECRET = "secret.txt"
RUBRIC = "rubric.yaml"
EXPECTED = "expected.json"
EXAMPLE = "example"
LATENESS = "lateness"

_KEY = "key for the lab"

# For what an instructor's own lab leaves out of its rubric.
_USUAL: dict[str, Any] = {
    "rubric": "lab",
    "tolerances": {"answer": 0.02, "script": 0.001},
    "limits": {"seconds": 60, "memory_mb": 1024, "output_mb": 16, "disk_mb": 64, "processes": 64},
}


class Course(NamedTuple):
    folder: Path
    name: str
    secret: str = ""
    is_exam: bool = False
    variants: bool = False
    """Whether each student has their own workload."""

    @property
    def is_bundled(self) -> bool:
        return self.folder == FIXTURES

    def file(self, lab: Lab[Any], name: str) -> Path:
        """The course's own file, or ours if the course has no folder for this lab."""
        own = self.folder / lab.name
        if self.is_exam and not own.is_dir():
            add = f"batchlab init {self.folder} --lab {lab.name}"
            raise InputError(self.folder, f"this exam does not set {lab.name}. To add it: {add}")
        return (own if own.is_dir() else lab.folder) / name

    def rubric(
        self, lab: Lab[Any], rubric_name: RubricName | None = None, seconds: float | None = None
    ) -> Rubric:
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
            if section == "points" and self.is_exam:
                check_choice(lab, list(map(int, value)), path)
            elif isinstance(value, dict):
                if unknown := value.keys() - settings[section].keys():
                    known = ", ".join(settings[section])
                    raise InputError(path, f"{section} has {min(unknown)}, but only takes {known}.")
                value = settings[section] | value
            settings[section] = value
        if settings["lab"] != lab.name:
            raise InputError(path, f"this is a rubric for {settings['lab']}, not for {lab.name}.")
        if seconds is not None:
            if not 0 < seconds <= 3600:
                raise InputError("--script-timeout", "give a number of seconds, up to 3600.")
            settings["limits"] = settings["limits"] | {"seconds": seconds}
        return Rubric(
            name=rubric_name or RubricName(settings["rubric"]),
            points={int(step): tidy(points) for step, points in settings["points"].items()},
            tolerances=settings["tolerances"],
            award_unverified=is_on(settings, "award_unverified", path),
            limits=Limits(**settings["limits"]),
        )

    def workload(
        self, lab: Lab[Any], student: str | None = None, file: Path | None = None
    ) -> Workload:
        """The file, else the student's variant, else what the lab's machine or the course has."""
        if file:
            return Workload(lab.read_workload(file), str(file))
        if self.is_exam:
            return self._exam_workload(lab, student)
        if student:
            source = f"the variant of {student} in the course {self.name}"
            return Workload(lab.draw_variant(self.variant_seed(lab, student)), source)
        if self.is_bundled and os.path.isfile(lab.input_path):
            return Workload(lab.read_workload(Path(lab.input_path)), lab.input_path)
        return self.own_workload(lab)

    def own_workload(self, lab: Lab[Any]) -> Workload:
        path = self.file(lab, lab.input_name)
        source = f"the bundled {path.name}" if self.is_bundled else f"{path.name} of {self.name}"
        return Workload(lab.read_workload(path), source)

    def variant_seed(self, lab: Lab[Any], student: str) -> str:
        return _seed("variant", lab.name, self.name, student)

    def hidden_seed(self, lab: Lab[Any], student: str | None) -> str:
        return _seed("hidden", lab.name, self.name, student or "") + self.key(lab)

    def public_seed(self, lab: Lab[Any], student: str | None) -> str | None:
        return self._replace(secret="").hidden_seed(lab, student) if self.secret else None

    def key(self, lab: Lab[Any]) -> str:
        """One lab's share of the secret. An exported grader holds this in place of the secret."""
        if self.secret.startswith(f"{_KEY} {lab.name}:") or not self.secret:
            return self.secret
        if self.secret.startswith(_KEY):
            raise InputError(self.folder / SECRET, f"this is a key, and not for {lab.name}.")
        signed = hmac.digest(self.secret.encode(), lab.name.encode(), "sha256")
        return f"{_KEY} {lab.name}: {signed.hex()}"

    def _exam_workload(self, lab: Lab[Any], student: str | None) -> Workload:
        if not self.secret:
            raise InputError(
                self.folder, f"an exam's variants follow from {SECRET}, which is empty or missing."
            )
        if not student:
            raise InputError(
                self.folder, "in an exam, each candidate has a variant. Pass --student=ID."
            )
        drawn = lab.exam_workload(Draw(self.variant_seed(lab, student), self.key(lab)))
        source = f"the variant of {student} in the exam {self.name}"
        return Workload(json.dumps(drawn).encode() + b"\n", source)


def load_course(folder: Path | None = None) -> Course:
    """By default, the one that $BATCHLAB_COURSE names, or else the bundled one."""
    folder = Path(folder or os.environ.get(VARIABLE) or FIXTURES).resolve()
    if not (folder / SETTINGS).exists():
        raise InputError(folder, f"there is no {SETTINGS} here. `batchlab init` makes a course.")
    settings, path = read_document(folder / SETTINGS, "course"), folder / SECRET
    secret = decode(read_bytes(path, MIB), str(path)).strip() if path.exists() else ""
    is_exam, variants = (is_on(settings, key, folder / SETTINGS) for key in ("exam", "variants"))
    return Course(folder, str(settings["name"]), secret, is_exam, variants or is_exam)


def lateness_log(folder: Path, workload: bytes) -> Path:
    """It is named for the workload, which is all that a server and a grader must agree on."""
    return folder / LATENESS / f"{digest([workload])[:16]}.log"


def _seed(*parts: str) -> str:
    """Letter case, outer spaces and the encoding of accents do not change who a student is."""
    text = "\n".join(unicodedata.normalize("NFC", part).strip().casefold() for part in parts)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
