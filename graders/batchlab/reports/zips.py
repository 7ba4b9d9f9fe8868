"""Zips, and the feedback pages in one, named so that a platform gives each to its student."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from batchlab.course.roster import CANVAS
from batchlab.intake.details import ATTACHED_AS, ATTACHMENT
from batchlab.marks.mark import Mark
from batchlab.reports.pages import feedback_path
from batchlab_reference.formats.text import MIB, read_bytes

_PAGE = "feedback.html"


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Its bytes depend only on the files."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in sorted(files.items()):
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def feedback_for_canvas(marks: Sequence[Mark], folder: Path) -> tuple[bytes, list[str]]:
    files, warnings = {}, []
    for mark in marks:
        # Canvas finds the submission by these two numbers. Work by e-mail has no attachment.
        ids = mark.ids or {}
        name = f"student_{ids.get(CANVAS)}_{ids.get(ATTACHMENT)}_feedback"
        if CANVAS not in ids or ATTACHMENT not in ids:
            cause = "handed in no file of their own through Canvas. Send them"
            warnings.append(f"{mark.id} {cause} {folder / feedback_path(mark.id)} yourself.")
        elif ids.get(ATTACHED_AS) == "zip":
            # Canvas gives the file the name of the upload, so it must be of the same kind.
            files[f"{name}.zip"] = zipped({_PAGE: _page(mark, folder)})
        else:
            files[f"{name}.html"] = _page(mark, folder)
    return zipped(files), warnings


def feedback_for_moodle(participants: Mapping[str, Mark], folder: Path) -> bytes:
    """Moodle reads only the participant's number, so each member of a group has a folder."""
    return zipped(
        {
            f"Participant_{number}_assignsubmission_file_/{_PAGE}": _page(mark, folder)
            for number, mark in participants.items()
        }
    )


def _page(mark: Mark, folder: Path) -> bytes:
    return read_bytes(folder / feedback_path(mark.id), 64 * MIB)
