"""An upload keeps the decisions that were made for it when its id or its file's name changes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from batchlab.intake.archives import SUFFIX
from batchlab.intake.uploads import Upload
from batchlab.marks.mark import Mark
from batchlab.marks.overrides import Overrides


class Identity(NamedTuple):
    upload: str
    """The digest that decisions name. It covers the file's name, so a renamed one keeps its old."""
    contents: str
    former_ids: tuple[str, ...] = ()


def identities(
    uploads: Mapping[str, Upload], earlier: Mapping[str, Mark], unplaced: Overrides
) -> dict[str, Identity]:
    """`earlier` is the last grading, and `unplaced` the decisions whose id has no upload."""
    digests = {id: upload.digest() for id, upload in uploads.items()}
    present, seen = set(digests.values()), {mark.upload for mark in earlier.values()}
    gone = [
        mark
        for mark in earlier.values()
        if mark.contents and mark.id not in uploads and mark.upload not in present
    ]
    contents_of = {mark.upload: mark.contents for mark in gone}
    decided: dict[str | None, dict[str, str]] = defaultdict(dict)
    for id, decisions in unplaced.items():
        for digest in filter(None, (decision.upload for decision in decisions.values())):
            decided[digest][id] = decided[contents_of.get(digest)][id] = digest
    # A decision for a student's earlier upload goes along too, and still holds their mark back.
    for mark in earlier.values():
        if mark.upload and mark.id not in uploads:
            for id in unplaced.keys() & {mark.id, *mark.former_ids}:
                decided[mark.upload][id] = decided[contents_of.get(mark.upload)][id] = mark.upload
    contents = {id: _contents(one, digests[id], earlier.get(id)) for id, one in uploads.items()}
    # Files that were under one id and come under another may have been given the wrong name.
    replaced = {
        mark.contents: mark
        for mark in earlier.values()
        if mark.id in uploads and mark.contents != contents[mark.id]
    }
    found = {}
    for id, upload in uploads.items():
        digest, own, before = digests[id], contents[id], earlier.get(id)
        former = set(before.former_ids if before else ())
        if before and (before.upload == digest or before.contents == own):
            # Whoever had these files all along is not the one who was renamed.
            digest = before.upload if former and before.upload else digest
        elif formers := decided.get(digest):
            former = set(formers)
        elif digest not in seen and (formers := decided.get(own)):
            digest = min(formers.values())
            # It may as well be another's who had the same files, and who is gone too.
            twins = (mark.id for mark in gone if mark.contents == own and not mark.former_ids)
            former = {*formers, *twins}
        elif digest not in seen and (last := replaced.get(own)):
            digest, former = last.upload or digest, {last.id}
        else:
            names = (SUFFIX.sub("", name).removesuffix(".git") for name, _ in upload.parts[:1])
            former = unplaced.keys() & {*names, *former}
        found[id] = Identity(digest, own, tuple(sorted(former - {id})))
    return found


def _contents(upload: Upload, digest: str, before: Mark | None) -> str:
    known = before.contents if before and before.upload == digest else None
    return known or replace(upload, parts=tuple(("", path) for _, path in upload.parts)).digest()
