"""Zips, and the feedback pages in one, named so that a platform gives each to its student."""

import bz2
import gzip
import html
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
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


def _tar(page: bytes) -> bytes:
    packed, info = io.BytesIO(), tarfile.TarInfo(_PAGE)
    info.size = len(page)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(info, io.BytesIO(page))
    return packed.getvalue()


def _text(page: bytes) -> bytes:
    """The words of one of our own pages, in which all that a student wrote is escaped."""
    body = re.sub(r"(?s)<(head|style|script|svg)\b.*?</\1>", "", page.decode())
    body = re.sub(r"</(p|h\d|li|tr|div|summary|pre)>|<br>", "\n", body)
    lines = (" ".join(line.split()) for line in re.sub(r"<[^>]*>", " ", body).splitlines())
    return html.unescape("".join(f"{line}\n" for line in lines if line)).encode()


# Canvas gives the feedback the name of the upload, so it must be a file of the same kind.
_AS_KIND: dict[str, Callable[[bytes], bytes]] = {
    "html": bytes,
    "zip": lambda page: zipped({_PAGE: page}),
    "tar": _tar,
    **dict.fromkeys(("gz", "tgz"), lambda page: gzip.compress(_tar(page), mtime=0)),
    **dict.fromkeys(("bz2", "tbz2"), lambda page: bz2.compress(_tar(page))),
    **dict.fromkeys(("xz", "txz"), lambda page: lzma.compress(_tar(page))),
    **dict.fromkeys(("py", "sh", "txt", "md", "log", "csv", "json", "yaml", "yml"), _text),
}


def feedback_for_canvas(marks: Sequence[Mark], folder: Path) -> tuple[bytes, list[str]]:
    files, warnings = {}, []
    for mark in marks:
        # Canvas finds the submission by these two numbers. Work by e-mail has no attachment.
        ids = mark.ids or {}
        name, kind = (
            f"student_{ids.get(CANVAS)}_{ids.get(ATTACHMENT)}",
            ids.get(ATTACHED_AS, "html"),
        )
        remedy = f"Send them {folder / feedback_path(mark.id)} yourself."
        if CANVAS not in ids or ATTACHMENT not in ids:
            warnings.append(f"{mark.id} handed in no file of their own through Canvas. {remedy}")
        elif kind not in _AS_KIND:
            warnings.append(f"Canvas would give {mark.id} the feedback as a .{kind} file. {remedy}")
        else:
            files[f"{name}_feedback.{kind}"] = _AS_KIND[kind](_page(mark, folder))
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
