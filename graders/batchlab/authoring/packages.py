"""Graders for course platforms. Each carries batchlab itself and the course, with one lab's key."""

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
from batchlab.core.lab import Lab
from batchlab.core.storage import FIXTURES, files_in
from batchlab.core.task import Standard
from batchlab.course import settings as courses
from batchlab.reports.platforms import FAILED
from batchlab_reference.errors import InputError

_TEMPLATES = FIXTURES / "platforms"
# Students' scripts may import NumPy and pytest. The command line, cohorts and probes need the rest.
_FOR_GRADING = re.compile(
    r"(charset-normalizer|jsonschema|msgspec|numpy|pytest(?!-)|pyyaml|threadpoolctl)\b"
)
_OURS = re.compile(r"batchlab(?![\w.-])|.*extra ==")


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
    if course.is_exam:
        cause = "PrairieLearn picks each variant itself, so it cannot grade a sealed folder."
        raise InputError(course.folder, cause)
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
    outside = catalog.outside().get(lab.name)
    needed = [line for line in requires("batchlab") or [] if _FOR_GRADING.match(line)]
    needed += [r for r in (outside.requirements if outside else ()) if not _OURS.match(r)]
    settings = {
        "format": 1,
        "lab": lab.name,
        "rubric": standard,
        "variants": variants or course.is_exam,
    }
    files = {
        "settings.json": json.dumps(settings).encode(),
        "failed.json": json.dumps(FAILED[platform]).encode(),
        "requirements.txt": "".join(f"{line}\n" for line in needed).encode(),
        f"course/{courses.SETTINGS}": (course.folder / courses.SETTINGS).read_bytes(),
        f"course/{lab.name}/{courses.RUBRIC}": course.file(lab, courses.RUBRIC).read_bytes(),
        f"course/{lab.name}/{lab.input_name}": lab.read_workload(course.file(lab, lab.input_name)),
    }
    if course.secret:
        files[f"course/{courses.SECRET}"] = course.key(lab).encode()
    folders = {
        "lib/batchlab": storage.PACKAGE,
        "lib/batchlab_reference": Path(batchlab_reference.__file__).parent,
        "lib/batchlab/_suite/checks": storage.CHECKS,
        "lib/batchlab/_suite/fixtures": FIXTURES,
    }
    if outside and outside.module.startswith("batchlab."):
        folders[f"labs/{outside.package.name}"] = outside.package
    elif outside:
        # An installed lab keeps its package's name, and is found as a lab in a folder is.
        folders[f"lib/{outside.package.name}"] = outside.package
        link = f"from {outside.module} import {outside.attribute} as LAB\n"
        files[f"labs/{lab.name.replace('-', '_')}/__init__.py"] = link.encode()
    for prefix, folder in folders.items():
        for path in folder.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"{prefix}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    return files
