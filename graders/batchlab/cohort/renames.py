"""An upload keeps the decisions that were made for it when its id or its file's name changes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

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
    found = {}
    for id, upload in uploads.items():
        digest, before = digests[id], earlier.get(id)
        known = before.contents if before and before.upload == digest else None
        contents = known or replace(upload, parts=tuple(("", p) for _, p in upload.parts)).digest()
        if before and (before.upload == digest or before.contents == contents):
            # Whoever had these files all along is not the one who was renamed.
            former = {old for old in before.former_ids if old not in uploads}
            digest = before.upload if former and before.upload else digest
        elif formers := decided.get(digest):
            former = set(formers)
        elif digest not in seen and (formers := decided.get(contents)):
            digest = min(formers.values())
            # It may as well be another's who had the same files, and who is gone too.
            twins = (mark.id for mark in gone if mark.contents == contents and not mark.former_ids)
            former = {*formers, *twins}
        else:
            former = set()
        found[id] = Identity(digest, contents, tuple(sorted(former)))
    return found
