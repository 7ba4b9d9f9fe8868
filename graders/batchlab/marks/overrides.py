"""An instructor's own decisions. They are kept in a file of theirs, and outlast any regrading."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from batchlab.core.storage import write_atomically
from batchlab.core.text import near_miss
from batchlab.marks.mark import Mark, Outdated, StepMark
from batchlab.readers.documents import parse_document
from batchlab.readers.plain_yaml import YamlLimits
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, read_bytes

NAME = "overrides.yaml"
LIMITS = YamlLimits(size=32 * MIB, values=2_500_000)
"""For every step of 10,000 students."""

TEMPLATE = b"""\
# Marks that you set, by student and step. `batchlab review` adds your decisions here.
# After an edit by hand, run `batchlab grade` or `batchlab review` to apply it.
# Students see the reason for a step's points on their feedback page.
format: 1
overrides:
#  ada:
#    6: {points: 15, reason: "Showed the Poisson model in office hours."}
"""


class Decision(NamedTuple):
    points: int | None = None
    """None dismisses a doubt that is not about one step."""
    out_of: int | None = None
    reason: str = ""
    upload: str | None = None
    """The digest of the upload that it was made for."""
    assumed: bool | None = None
    """Whether that upload is only our guess. This is never in the file."""


Overrides = dict[str, dict[str, Decision]]
"""By student, and then by a step's number or the name of a doubt."""


def read(out: Path, ids: Collection[str], worth: Mapping[int, int]) -> Overrides:
    """By student, as the report spells the id. `worth` has each step's points."""
    path = out / NAME
    if not path.exists():
        write_atomically(path, TEMPLATE)
    found = _by_student(path, ids)
    for id, decisions in found.items():
        for key, decision in decisions.items():
            if decision.points is None:
                continue
            if int(key) not in worth:
                raise InputError(path, f"{id}: the lab has no step {key}.")
            most = worth[int(key)] if decision.out_of is None else decision.out_of
            if decision.points > most:
                raise InputError(path, f"{id}: step {key} is worth at most {most} points.")
    return found


def applied(mark: Mark, decisions: Mapping[str, Decision]) -> Mark:
    """The graded mark, with those decisions that were made for its upload."""

    def decided(step: StepMark) -> StepMark:
        if not (own := decisions.get(str(step.step))) or own.points is None:
            return step
        if own.upload != mark.upload:
            cause = f"The upload {'may have' if own.assumed else 'has'} changed since then."
        elif own.out_of not in (None, step.max_points):
            cause = f"The step was worth {own.out_of} points then."
        else:
            in_doubt = bool(own.assumed) and own.points < step.points
            return replace(step.overridden(own.points, own.reason), unconfirmed=in_doubt)
        return replace(step, outdated=Outdated(own.points, own.reason, cause))

    if not decisions:
        return mark
    current = {key: own for key, own in decisions.items() if own.upload == mark.upload}
    settled = {key: own.reason for key, own in current.items() if own.points is None}
    return replace(mark, steps=tuple(map(decided, mark.steps)), settled=settled or None)


def check_applied(out: Path, marks: Sequence[Mark]) -> None:
    """A gradebook must not go out without a mark that was set since the last grading."""
    if not (path := out / NAME).exists():
        return
    found = _by_student(path, {mark.id for mark in marks})
    for mark in marks:
        own = found.get(mark.id, {})
        wanted = {int(key): one.points for key, one in own.items() if one.points is not None}
        known = {s.step: (s.outdated or s).points for s in mark.steps if s.override or s.outdated}
        if wanted != known:
            cause = f"the marks of {mark.id} are not those in the report."
            raise InputError(path, f"{cause} Run `batchlab grade` again to apply them.")


def is_emptied(data: bytes) -> bool:
    """Whether nothing is left but comments, blank lines and a byte-order mark."""
    lines = (line.strip(b"\xef\xbb\xbf\xff\xfe\0 \t") for line in data.splitlines())
    return all(line in (b"", b"---") or line.startswith(b"#") for line in lines)


@lru_cache(maxsize=2)
def parse(data: bytes, name: str) -> Overrides:
    """By student, as the file spells the id."""
    if data == TEMPLATE or is_emptied(data):
        return {}
    document = parse_document(data, name, "overrides", LIMITS)
    return {
        typed: {key: Decision(**fields) for key, fields in decisions.items()}
        for typed, decisions in (document.get("overrides") or {}).items()
    }


def spellings(path: Path, written: Overrides, ids: Collection[str]) -> dict[str, str]:
    """For each student in the file, how the file spells their id."""
    alike, found = defaultdict(list), {}
    for id in ids:
        alike[id.casefold()].append(id)
    for typed, own in written.items():
        folded = unicodedata.normalize("NFC", typed).casefold()
        meant = [typed] if typed in ids else alike.get(folded, [])
        if not meant and own and all(decision.upload for decision in own.values()):
            continue  # `review` wrote this id, so it is no slip: the upload has been taken out.
        if len(meant) != 1:
            hint = f" Is it meant to be {close}?" if (close := near_miss(typed[:80], ids)) else ""
            raise InputError(path, f"no upload has the id {typed[:80]}.{hint}")
        if meant[0] in found:
            raise InputError(path, f"{meant[0]} is given twice. Keep one.")
        found[meant[0]] = typed
    return found


def _by_student(path: Path, ids: Collection[str]) -> Overrides:
    written = parse(read_bytes(path, LIMITS.size), str(path))
    return {id: written[typed] for id, typed in spellings(path, written, ids).items()}
