"""Graders for course platforms. Each carries batchlab itself and the course, secret included."""

import io
import json
import re
import uuid
import zipfile
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import batchlab_reference
from batchlab import catalog
from batchlab.core import storage
from batchlab.core.model import Lab, Standard
from batchlab.core.storage import FIXTURES, files_in
from batchlab.course import settings as courses
from batchlab.reports.platforms import FAILED

_TEMPLATES = FIXTURES / "platforms"
# What only the command line, a cohort or a probe needs.
_NOT_FOR_GRADING = re.compile(r"(pytest|typer|jinja2|matplotlib|requests)\b|.*extra ==")


def gradescope(lab: Lab[Any], course: courses.Course, standard: Standard, variants: bool) -> bytes:
    files = _grader("gradescope", lab, course, standard, variants) | files_in(
        _TEMPLATES / "gradescope"
    )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in sorted(files.items()):
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def prairielearn(
    lab: Lab[Any], course: courses.Course, standard: Standard, variants: bool, image: str
) -> dict[str, bytes]:
    """Files to copy into a PrairieLearn course, and the recipe of the image."""
    name, ours = f"batchlab-{lab.name}", files_in(_TEMPLATES / "prairielearn")
    grader = _grader("prairielearn", lab, course, standard, variants) | {"run.sh": ours["run.sh"]}
    info = {
        "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{course.name}/{name}")),
        "title": lab.title,
        "topic": "LLM serving",
        "type": "v3",
        "singleVariant": True,
        "gradingMethod": "External",
        "externalGradingOptions": {
            "enabled": True,
            "image": image,
            "serverFilesCourse": [f"{name}/"],
            "entrypoint": f"/grade/serverFilesCourse/{name}/run.sh",
            "timeout": 600,
        },
    }
    start = (
        f"batchlab start {lab.name} work --course COURSE"
        + " --student {{params.student}}" * variants
    )
    return {
        "Dockerfile": ours["Dockerfile"],
        "requirements.txt": grader["requirements.txt"],
        f"questions/{name}/info.json": json.dumps(info, indent=2).encode() + b"\n",
        f"questions/{name}/server.py": ours["server.py"],
        f"questions/{name}/question.html": ours["question.html"].replace(
            b"@START@", start.encode()
        ),
        **{f"serverFilesCourse/{name}/{path}": data for path, data in grader.items()},
    }


def _grader(
    platform: str, lab: Lab[Any], course: courses.Course, standard: Standard, variants: bool
) -> dict[str, bytes]:
    needed = [line for line in requires("batchlab") or [] if not _NOT_FOR_GRADING.match(line)]
    settings = {"format": 1, "lab": lab.name, "rubric": standard, "variants": variants}
    files = {
        "settings.json": json.dumps(settings).encode(),
        "failed.json": json.dumps(FAILED[platform]).encode(),
        "requirements.txt": "".join(f"{line}\n" for line in needed).encode(),
        f"course/{courses.SETTINGS}": (course.folder / courses.SETTINGS).read_bytes(),
        f"course/{lab.name}/{courses.RUBRIC}": course.file(lab, courses.RUBRIC).read_bytes(),
        f"course/{lab.name}/{lab.input_name}": lab.read_workload(course.file(lab, lab.input_name)),
    }
    if course.secret:
        files[f"course/{courses.SECRET}"] = course.secret.encode()
    package = catalog.packages()[lab.name]
    for prefix, folder in (
        ("batchlab", storage.PACKAGE),
        ("batchlab_reference", Path(batchlab_reference.__file__).parent),
        ("batchlab/_suite/fixtures", FIXTURES),
        (f"batchlab/labs/{package.name}", package),
    ):
        for path in folder.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"lib/{prefix}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    return files
