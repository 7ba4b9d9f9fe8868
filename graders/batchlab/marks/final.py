"""Which marks are final. Only those go to a platform, or into the term's total."""

import re
from collections.abc import Sequence

from batchlab.marks.mark import Mark

_SECOND_UPLOAD = re.compile(r"(.+) #\d+")


def exportable(
    everyone: Sequence[Mark], *, provisional: bool = False
) -> tuple[list[Mark], list[str]]:
    """The marks that may go out, and what to tell the instructor of the rest."""
    marks, doubled = [], several_uploads(everyone)
    warnings = [
        f"{id} has several uploads, and is left out. Keep one, and regrade."
        for id in sorted(set(doubled.values()))
    ]
    for mark in everyone:
        if (id := mark.id) in doubled:
            continue
        if mark.grade is None:
            warnings.append(f"{id} has no mark yet, and is left out.")
            continue
        if cause := " ".join([*mark.open_doubts.values(), awaited(mark)]).strip():
            # Even a provisional mark must be the right student's, and for the right workload.
            goes = provisional and not mark.open_doubts
            fate = "has a provisional mark" if goes else "has no final mark, and is left out"
            warnings.append(f"{id} {fate}. {cause}")
            if not goes:
                continue
        marks.append(mark)
        if mark.stale:
            warnings.append(f"{id} has an earlier mark: grading it again failed.")
        elif mark.upload_problem and not mark.score:
            warnings.append(f"{id} gets 0 for an upload that could not be opened.")
    return marks, warnings


def awaited(mark: Mark) -> str:
    steps = () if mark.is_set else mark.steps
    return " ".join(f"Step {step.step} awaits review." for step in steps if step.awaits_review)


def several_uploads(marks: Sequence[Mark]) -> dict[str, str]:
    """The student behind each mark that is one of several of theirs."""
    ids, found = {mark.id for mark in marks}, {}
    for id in ids:
        if (second := _SECOND_UPLOAD.fullmatch(id)) and second[1] in ids:
            found[id] = found[second[1]] = second[1]
    return found
