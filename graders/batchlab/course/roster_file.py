"""Reading a table of students: one of the instructor's own, or a platform's export."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from batchlab.core.text import printable
from batchlab.course import roster
from batchlab.course.roster import CANVAS, EMAIL, ID, MOODLE, Roster, Student, folded, letters
from batchlab.course.settings import Course
from batchlab.readers.spreadsheet import Row, read_rows
from batchlab_reference.errors import InputError

MAX_STUDENTS = 100_000
MAX_CELL = 200

# Headings, with only their letters. The ids are in the order in which one becomes a student's own.
_IDS = {
    ID: "id identifier userid",
    roster.LOGIN: "login sisloginid loginid username netid",
    roster.SIS: "sisid sisuserid sid studentid idnumber studentnumber matrikelnummer idnummer",
    EMAIL: "email emailaddress mail",
    roster.GITHUB: "github githubusername githublogin",
    CANVAS: "canvasid canvasuserid",
    MOODLE: "moodleid",
    roster.ALIAS: "alias",
}
_OTHERS = {
    "name": "name fullname student studentname",
    "first": "firstname givenname",
    "last": "lastname surname familyname",
    "group": "group groups groupname team gruppe groupe grupo gruppo groep",
    "time": "time submitted submittedat submissiontime handedin lastmodifiedsubmission",
    "role": "role",
}
_KINDS = {word: kind for kind, words in (_IDS | _OTHERS).items() for word in words.split()}
_PARTICIPANT = re.compile(r"[^\d@]{3,}?(\d{1,18})")
_STAFF = ("instructor", "teacher", "ta", "reader", "observer", "designer")
_NOT_STUDENTS = ("pointspossible", "studenttest", "teststudent", "total", "totals", "sum")
_SPOILT = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_AS_A_NUMBER = re.compile(r"\d{1,3}(?:[,. ]\d{3})+|(\d+)[.,]00?")


def load_roster(course: Course) -> Roster | None:
    path = course.folder / roster.ROSTER
    return read_roster(path) if path.exists() else None


def read_roster(path: Path) -> Roster:
    rows = read_rows(path)[1]
    start, columns = _header(rows, path)
    header, body = rows[start].cells, rows[start + 1 :]
    if len(body) > MAX_STUDENTS:
        raise InputError(path, f"the table has over {MAX_STUDENTS:,} rows.")
    students: list[Student] = []
    seen: dict[tuple[str, str], Student] = {}
    for row in body:
        if "".join(row.cells[len(header) :]).strip():
            cause = "the row has more cells than the header. Put a name with a comma in quotes."
            raise InputError(path, cause, row.line)
        student = row.cells != header and _student(row, columns, path)
        if student and _is_new(student, seen, path):
            students.append(student)
    if not students:
        raise InputError(path, "there is no student under the header.")
    return Roster(path, students, _assignments(header, body))


def _header(rows: Sequence[Row], path: Path) -> tuple[int, dict[str, int]]:
    """Its place among the rows, and the column of each thing that we read."""
    for place, row in enumerate(rows[:20]):
        headings, below = [letters(cell) for cell in row.cells], rows[place + 1 : place + 20]
        columns: dict[str, int] = {}
        for index, heading in enumerate(headings):
            if (kind := _KINDS.get(heading)) and columns.setdefault(kind, index) != index:
                # As in `login` and `username`. Both are the student's.
                columns |= {roster.ALIAS: index} if kind in roster.KNOWN_TO_STUDENTS else {}
        if _is_worksheet(headings, below):
            # In any language, the participant comes first, and then the name.
            columns[MOODLE] = columns.pop(ID, 0)
            columns = {"name": 1} | columns if _is_named(headings) else columns
            cells = below[0].cells[:6] if below else []
            if addresses := [n for n, cell in enumerate(cells) if "@" in cell]:
                columns.setdefault(EMAIL, addresses[-1])
        elif "id" in headings and (
            {"sisuserid", "sisloginid"} & {*headings}
            or headings[:3] == ["student", "id", "section"]
        ):
            columns[CANVAS] = columns.pop(ID)
        if columns.keys() & _IDS.keys():
            return place, columns
    raise InputError(
        path,
        "no column is headed id, login, email or github. Use a platform's own export, or a table "
        "whose first line is `id,name,email`.",
    )


def _is_worksheet(headings: list[str], below: Sequence[Row]) -> bool:
    if "identifier" in headings:
        return "grade" in headings
    words = {re.sub(r"\d+$", "", row.cells[0].strip()) for row in below[:-1] or below}
    # Ids such as student1 have the same shape, but a table of them has no maximum grade.
    has_maximum = all(any(re.fullmatch(r"\d+([.,]00)?", c) for c in r.cells) for r in below[:1])
    is_numbered = len(words) == 1 and _PARTICIPANT.fullmatch(below[0].cells[0].strip())
    is_ours = {"name", "email", "login", "github"} & {*headings}
    return bool(is_numbered and has_maximum and len(headings) > 5 and not is_ours)


def _is_named(headings: list[str]) -> bool:
    """Under blind marking, the status follows the participant."""
    return headings[1:2] not in (["status"], ["statut"], ["estado"], ["stato"])


def _student(row: Row, columns: dict[str, int], path: Path) -> Student | None:
    cells = {kind: _text("".join(row.cells[n : n + 1])) for kind, n in columns.items()}
    name = cells.get("name") or f"{cells.get('first', '')} {cells.get('last', '')}".strip()
    ids = {kind: _id(cells[kind], path, row.line) for kind in _IDS if cells.get(kind)}
    if MOODLE in ids:
        ids[MOODLE] = re.split(r"\D", ids[MOODLE])[-1]
    labels = {letters(name), letters(row.cells[0])}
    is_label = labels & {*_NOT_STUDENTS} and not ids.keys() & {EMAIL, roster.SIS}
    if is_label or letters(cells.get("role", "")) in _STAFF or not (name or ids):
        return None
    if not (ids := {kind: id for kind, id in ids.items() if id}):
        raise InputError(path, f"{name} has no id.", row.line)
    ids = {ID: next(iter(ids.values()))} | ids
    return Student(name, ids, cells.get("group", ""), cells.get("time", "").strip("-"), row.line)


def _text(cell: str) -> str:
    """Without what keeps a spreadsheet from taking it for a number."""
    text = re.sub(r"""^(?:=?"(.*)"|'(.*))$""", r"\1\2", " ".join(cell[:MAX_CELL].split()))
    return printable(unicodedata.normalize("NFC", text))


def _id(text: str, path: Path, line: int) -> str:
    if _SPOILT.fullmatch(text):
        cause = f"a spreadsheet has rounded an id to {text}. Export the table again."
        raise InputError(path, cause, line)
    number = _AS_A_NUMBER.fullmatch(text)
    return (number[1] or re.sub(r"\D", "", text)) if number else text


def _is_new(student: Student, seen: dict[tuple[str, str], Student], path: Path) -> bool:
    """A student of two sections may be listed twice."""
    for kind, id in student.ids.items():
        first = seen.setdefault((kind, folded(id)), student)
        if first is student:
            continue
        if replace(first, line=student.line) == student:
            return False
        cause = f"{id} is on line {first.line} too, with other details. Keep one row for a student."
        raise InputError(path, cause, student.line)
    return True


def _assignments(header: list[str], body: Sequence[Row]) -> dict[str, float]:
    possible = (row.cells for row in body[:3] if letters(row.cells[0]) == "pointspossible")
    return {
        heading.strip(): float(cell.replace(",", "."))
        for heading, cell in zip(header, next(possible, []), strict=False)
        if re.fullmatch(r"\d{1,6}([.,]\d\d?)?", cell.strip())
    }
