"""An instructor's own marks. We only read their file, so they outlast any regrading."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from batchlab.core.storage import holds, write_atomically
from batchlab.core.task import Rubric
from batchlab.core.text import near_miss
from batchlab.marks.mark import Mark
from batchlab.readers.documents import read_document
from batchlab.readers.plain_yaml import YamlLimits
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB

NAME = "overrides.yaml"
LIMITS = YamlLimits(size=32 * MIB, values=1_500_000)
"""For every step of 10,000 students."""

Overrides = Mapping[str, Mapping[int, tuple[int, str]]]
"""Points and the reason for them, by student and step."""

_TEMPLATE = b"""\
# Marks that you set yourself, by student and step. Run `batchlab grade` again to apply them.
# Students see the reason on their feedback page.
format: 1
overrides:
#  ada:
#    6: {points: 15, reason: "Showed the Poisson model in office hours."}
"""


def read(out: Path, ids: Collection[str], rubric: Rubric) -> Overrides:
    """By student, as the report spells the id."""
    path = out / NAME
    if not path.exists():
        write_atomically(path, _TEMPLATE)
    found = _by_student(path, ids)
    for id, steps in found.items():
        for step, (points, _) in steps.items():
            if step not in rubric.points:
                raise InputError(path, f"{id}: the lab has no step {step}.")
            if points > (most := rubric.points[step]):
                raise InputError(path, f"{id}: step {step} is worth at most {most} points.")
    return found


def check_applied(out: Path, marks: Sequence[Mark]) -> None:
    """A gradebook must not go out without a mark that was set since the last grading."""
    if not (path := out / NAME).exists():
        return
    found = _by_student(path, {mark.id for mark in marks})
    for mark in marks:
        wanted = {step: points for step, (points, _) in found.get(mark.id, {}).items()}
        if wanted != {step.step: step.points for step in mark.steps if step.override}:
            cause = f"the marks of {mark.id} are not those in the report."
            raise InputError(path, f"{cause} Run `batchlab grade` again to apply them.")


def _by_student(path: Path, ids: Collection[str]) -> Overrides:
    if holds(path, _TEMPLATE):
        return {}
    spellings, found = defaultdict(list), {}
    for id in ids:
        spellings[id.casefold()].append(id)
    for typed, steps in (read_document(path, "overrides", LIMITS).get("overrides") or {}).items():
        folded = unicodedata.normalize("NFC", typed).casefold()
        meant = [typed] if typed in ids else spellings.get(folded, [])
        if len(meant) != 1:
            hint = f" Is it meant to be {close}?" if (close := near_miss(typed[:80], ids)) else ""
            raise InputError(path, f"no upload has the id {typed[:80]}.{hint}")
        if meant[0] in found:
            raise InputError(path, f"{meant[0]} is given twice. Keep one.")
        found[meant[0]] = {int(n): (own["points"], str(own["reason"])) for n, own in steps.items()}
    return found
