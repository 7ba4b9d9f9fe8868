"""What Moodle's worksheet says of when work was due, and of when it came."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo

from batchlab.course.roster import MOODLE, Roster, Student
from batchlab.course.term import Deadline
from batchlab.readers.times import parse_time

_NOBODY = Student("", {})
_DISAGREES = (
    "Moodle does not agree on whether this is late. Give both the same due date, download the "
    "worksheet in the course's time zone, or give the time with --times."
)


class MoodleDates:
    """Each method takes a student's ids."""

    def __init__(self, worksheet: Roster | None, zone: tzinfo | None) -> None:
        self._sheet, self._zone = worksheet, zone
        rows = worksheet.students if worksheet else []
        # The earliest due date is the assignment's own, and a later one is an override.
        self._usual = min(filter(None, map(self._read, {row.due for row in rows})), default=None)
        self._marks_late = any(row.is_late for row in rows)

    def time(self, ids: Mapping[str, str]) -> datetime | None:
        return self._read(self._row(ids).time)

    def extensions(self, ids: Mapping[str, str]) -> list[datetime]:
        row = self._row(ids)
        due = self._read(row.due)
        return [*filter(None, (self._read(row.extension), None if due == self._usual else due))]

    def doubt(self, ids: Mapping[str, str], time: datetime, usual: Deadline, *, costs: bool) -> str:
        """Why the student may have had another due date, or have handed in at another time."""
        row, remedy = self._row(ids), "Give their due date in course.yaml, or accept the penalty."
        unread = [text for text in (row.extension, row.due) if text and not self._read(text)]
        if costs and unread:
            return f"The worksheet may give an extension: {unread[0][:120]!r}. {remedy}"
        if costs and (due := self._read(row.due)) and due == self._usual and due > usual.due:
            return f"Moodle's due date is {usual.shown(due)}, which is later. {remedy}"
        # The worksheet's times have no zone. Moodle's own verdict shows if they were misread.
        is_judged = self._marks_late and time == self.time(ids)
        return _DISAGREES if is_judged and (time < usual.due if row.is_late else costs) else ""

    def _row(self, ids: Mapping[str, str]) -> Student:
        found = self._sheet.find(ids.get(MOODLE, ""), MOODLE) if self._sheet else []
        return found[0] if found else _NOBODY

    def _read(self, text: str) -> datetime | None:
        """A time that Moodle has translated is not known."""
        with suppress(ValueError):
            return parse_time(text, self._zone)
        return None
