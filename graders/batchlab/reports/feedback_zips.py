"""The feedback pages in one zip, named so that a platform gives each to its student."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from batchlab.intake.receipt import ATTACHED_AS
from batchlab.marks.mark import Mark
from batchlab.reports import canvas
from batchlab.reports.pages import feedback_path
from batchlab.reports.zips import zipped
from batchlab_reference.formats.text import MIB, read_bytes

_PAGE = "feedback.html"


def for_canvas(marks: Sequence[Mark], folder: Path) -> tuple[bytes, list[str]]:
    files, warnings = {}, []
    for mark in marks:
        if not (name := canvas.feedback_name(mark)):
            cause = "handed in no file of their own through Canvas. Send them"
            warnings.append(f"{mark.id} {cause} {folder / feedback_path(mark.id)} yourself.")
        elif (mark.ids or {}).get(ATTACHED_AS) == "zip":
            # Canvas gives the file the name of the upload, so it must be of the same kind.
            files[f"{name}.zip"] = zipped({_PAGE: _page(mark, folder)})
        else:
            files[f"{name}.html"] = _page(mark, folder)
    return zipped(files), warnings


def for_moodle(participants: Mapping[str, Mark], folder: Path) -> bytes:
    """Moodle reads only the participant's number, so each member of a group has a folder."""
    return zipped(
        {
            f"Participant_{number}_assignsubmission_file_/{_PAGE}": _page(mark, folder)
            for number, mark in participants.items()
        }
    )


def _page(mark: Mark, folder: Path) -> bytes:
    return read_bytes(folder / feedback_path(mark.id), 64 * MIB)
