"""Which variant an upload was made for. Graded against another, good work looks like poor work."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from batchlab.core.folder import Folder
from batchlab.core.result import Points, Result
from batchlab.core.storage import FIXTURES
from batchlab.course.assignment import Assignment
from batchlab.course.roster import CANVAS, ID, MOODLE, folded
from batchlab.course.settings import load_course
from batchlab.intake.uploads import Upload
from batchlab.kit.answer_rules import OTHER_VARIANT, STARTED_FOR_ANOTHER
from batchlab.readers import answers
from batchlab.readers.record import NAME, Record, parse_record
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, read_bytes

MAX_TRIED = 12

_Score = Callable[[str | None], Points]


def record_in(folder: Path) -> Record | None:
    """Without reading the rest of the folder, which grading does."""
    with suppress(InputError, OSError):
        if (saved := Folder(folder).find(NAME)) and not (folder / saved).is_symlink():
            return parse_record(read_bytes(folder / saved, MIB))
    return None


def student_for(assignment: Assignment, upload: Upload, record: Record | None) -> str | None:
    """The record is the student's to edit, so it only chooses among their own ids."""
    if assignment.workload:
        return None
    claimed = folded(record.student or "") if record else ""
    return next((id for id in upload.other_ids if folded(id) == claimed), upload.variant)


def mismatch(
    assignment: Assignment, upload: Upload, record: Record | None, result: Result, score_as: _Score
) -> str:
    """Why the result may be for the wrong workload. `score_as` grades it for another student."""
    student = student_for(assignment, upload, record)
    if record and (cause := _by_the_record(assignment, record, student, result, score_as)):
        return cause
    if result.score == result.max_score:
        return ""
    if record:
        # A server for a lab goes by the roster's id, whichever id the folder was started with.
        others = [upload.variant] if student and folded(student) != folded(upload.variant) else []
        cause = _scores_more(f"It was started with the id {student}.", others, result, score_as)
    else:
        cause = "" if assignment.course.is_exam else _unrecorded(upload, student, result, score_as)
    # A sheet of answers names its case. In other files, this mistake may be only a typing error.
    if not cause and answers.NAME in assignment.lab.files and _seems_another_variants(result):
        return f"{answers.NAME}: {STARTED_FOR_ANOTHER}"
    return cause


def _by_the_record(
    assignment: Assignment, record: Record, student: str | None, result: Result, score_as: _Score
) -> str:
    course = assignment.course
    if record.lab != assignment.lab_name:
        return f"Its {NAME} says that it was started for the lab {record.lab[:80]!r}."
    if folded(record.course) != folded(course.name) and not _is_the_same(assignment, record):
        graded = "without --course" if course.is_bundled else f"for {course.name!r}"
        return f"It was started for the course {record.course[:80]!r}, but graded {graded}."
    if folded(record.student or "") == folded(student or ""):
        return ""
    started = f"the variant of {record.student[:80]}" if record.student else "no student's variant"
    cause = f"It was started on {started}, but graded "
    if not student:
        return f"{cause}without variants. Pass --variants, or set `variants: true` in course.yaml."
    cause += f"on the variant of {student}."
    if course.is_exam:
        return cause
    return f"{cause} As it was started, it scores {score_as(record.student)} of {result.max_score}."


def _unrecorded(upload: Upload, student: str | None, result: Result, score_as: _Score) -> str:
    cause = f"It has no {NAME} to tell its variant, and was graded"
    if not student:
        # Grading twice is slow, so only where a result looks like another workload's.
        ids = [upload.variant] if _seems_another_variants(result) else []
        return _scores_more(f"{cause} without --variants.", ids, result, score_as)
    cause += f" on that of {student}."
    if ID not in (kinds := upload.details.ids.keys()) and kinds & {CANVAS, MOODLE}:
        return f"{cause} Students never see that number, so give the course a roster."
    return _scores_more(cause, [id for id in upload.other_ids if id != student], result, score_as)


def _seems_another_variants(result: Result) -> bool:
    return any(step.mistake == OTHER_VARIANT for step in result.steps)


def _scores_more(cause: str, ids: Sequence[str], result: Result, score_as: _Score) -> str:
    for id in ids[:MAX_TRIED]:
        if (score := score_as(id)) > result.score:
            return f"{cause} On the variant of {id}, it scores {score} of {result.max_score}."
    return ""


def _is_the_same(assignment: Assignment, record: Record) -> bool:
    """A lab that was started without --course has the course's workload, unless that was edited."""
    ours, workload = load_course(FIXTURES), assignment.workload
    if record.course != ours.name or record.student or not workload:
        return False
    return workload.data == ours.own_workload(assignment.lab).data
