"""Whose upload is whose. One that cannot be placed is still graded, and its mark is in doubt."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from batchlab.course.roster import CANVAS, ID, MOODLE, ROSTER, Roster, Student, letters
from batchlab.intake.details import OWNER
from batchlab.intake.uploads import Upload

# As Blackboard, Brightspace and others name what is handed in.
_FROM_A_PLATFORM = re.compile(
    r"_attempt_|assignsubmission|\d{4}-\d\d-\d\d|^\d{3,}-\d{3,} - |^submission_\d+$|_\d{3,}_\d{3,}_"
)


def joined(roster: Roster | None, worksheet: Roster | None) -> Roster | None:
    """The roster, with the numbers, groups and times that Moodle has for this one assignment."""
    if not (roster and worksheet):
        return roster or worksheet
    rows: dict[str, list[Student]] = {}
    for row in worksheet.students:
        known = {kind: id for kind, id in row.ids.items() if kind != ID}
        if len(found := roster.find_by(known) or _namesake(row, roster, worksheet)) == 1:
            rows.setdefault(found[0].id, []).append(row)

    def in_this_assignment(student: Student) -> Student:
        ids = {kind: id for kind, id in student.ids.items() if kind != MOODLE}
        if len(own := rows.get(student.id, [])) != 1:
            return replace(student, ids=ids, groups=(), time="")
        return replace(own[0], name=student.name or own[0].name, ids=own[0].ids | ids)

    return replace(roster, students=list(map(in_this_assignment, roster.students)))


def _namesake(row: Student, roster: Roster, worksheet: Roster) -> list[Student]:
    """A name will do where it is the only one, and no id says that these are two people."""
    if len(worksheet.named(row.name)) != 1 or len(found := roster.named(row.name)) != 1:
        return []
    return [] if (found[0].ids.keys() & row.ids.keys()) - {ID, MOODLE} else found


def placed(
    uploads: Sequence[Upload], roster: Roster | None, worksheet: Roster | None
) -> Iterator[Upload]:
    """Each under its student's id, and a group's once for each member. `roster` is `joined`."""
    if not roster:
        yield from map(_without_a_roster, uploads)
        return
    prefix = _prefix([upload.id for upload in uploads if not upload.details.ids], roster)
    for upload in uploads:
        members, group, cause = _owners(upload, roster, worksheet, prefix)
        if not members:
            yield replace(upload, details=upload.details.with_doubt(OWNER, cause))
            continue
        ids = sorted(student.id for student in members)
        # Each member may come with an upload, and with the ids of the others.
        kinds = upload.details.ids.keys() & {CANVAS}
        partners = [student for id in upload.other_ids for student in roster.find(id, *kinds)]
        theirs = [id for student in (*members, *partners) for id in student.ids.values()]
        others = tuple(dict.fromkeys([*theirs, *upload.other_ids, *filter(None, [group])]))
        notes = (*upload.notes, *[f"A group's upload: {', '.join(ids)}."] * bool(group))
        variant = min(student.id for student in (*members, *partners))
        for student in members:
            # A group's upload has the number of the group, or of one member.
            given = upload.details.ids
            if group and given.get(CANVAS, "") != student.ids.get(CANVAS):
                given = {}
            yield replace(
                upload,
                id=student.id,
                name=student.name or ("" if group else upload.name),
                variant=variant,
                other_ids=others,
                notes=notes,
                details=replace(upload.details, ids=student.ids | given),
            )


def given_to(student: Student, upload: Upload) -> Upload:
    """As the work of the student whom a person chose. It keeps the id that it came with."""
    details = replace(upload.details, ids=student.ids)
    others = tuple(student.ids.values())
    return replace(upload, variant=student.id, other_ids=others, details=details)


def _owners(
    upload: Upload, roster: Roster, worksheet: Roster | None, prefix: str
) -> tuple[list[Student], str, str]:
    """The students, their group if it is a group's upload, and the cause if there are none."""
    ids, name = upload.details.ids, upload.name
    if OWNER in upload.details.doubts:
        return [], "", ""
    if not ids:
        name = upload.id if roster.find(upload.id) else upload.id.removeprefix(prefix)
    found = roster.find_by(ids) if ids else roster.find(name)
    group = roster.group(name) if not ids or ids.keys() & {CANVAS, MOODLE} else []
    if MOODLE in ids:
        found = _participants(ids[MOODLE], name, roster, worksheet)
    if group and not (MOODLE in ids and found) and all(student in group for student in found):
        return group, next(own for own in group[0].groups if letters(own) == letters(name)), ""
    if len(found) == 1 and (not group or CANVAS in ids):
        return found, "", ""
    label = f"{name} ({upload.id})" if ids and name else upload.id
    fits = "several students" if found else "nobody"
    if MOODLE in ids and not worksheet:
        remedy = "Pass this assignment's grading worksheet to `batchlab grade`, as --worksheet."
    elif CANVAS in ids:
        remedy = f"Save Canvas's gradebook export as {ROSTER}, or give the student a canvas_id."
    else:
        remedy = "Choose its owner in the review, or add this id to their row, under `alias`."
    return [], "", f"{label} fits {fits} in {roster.path.name}. {remedy}"


def _participants(number: str, name: str, roster: Roster, sheet: Roster | None) -> list[Student]:
    """The number may be a group's, or from another assignment, so the name must agree too."""
    if not sheet:
        named = roster.named(name)
        return [one for one in named if one.ids.get(MOODLE) == number] or named
    agrees = any(_is_folder_of(row, letters(name)) for row in sheet.find(number, MOODLE))
    return roster.find(number, MOODLE) if agrees else []


def _is_folder_of(row: Student, name: str) -> bool:
    """Under blind marking it has a pseudonym, which follows the name of any group."""
    if name in {letters(group + row.pseudonym) for group in row.groups or [""]}:
        return True
    return name.endswith(letters(row.name)) if row.name else not row.groups


def _prefix(names: Sequence[str], roster: Roster) -> str:
    """The `lab3-` of `lab3-mary-ann`. It is the one that most names share, so this is not ann's."""
    votes = Counter(
        name[:end]
        for name in names
        for end in (sign.end() for sign in re.finditer("[-_]", name))
        if not roster.find(name) and (roster.find(name[end:]) or roster.group(name[end:]))
    )
    best = min(votes, key=lambda prefix: (-votes[prefix], len(prefix)), default="")
    return best if 2 * sum(name.startswith(best) for name in names) > len(names) else ""


def _without_a_roster(upload: Upload) -> Upload:
    if upload.details.ids or not _FROM_A_PLATFORM.search(upload.id):
        return upload
    cause = (
        "This is named as a platform names files, in a layout that batchlab does not know, so it "
        "may be only a part of someone's work. Put each student's files in a folder named by id."
    )
    return replace(upload, details=upload.details.with_doubt(OWNER, cause))
