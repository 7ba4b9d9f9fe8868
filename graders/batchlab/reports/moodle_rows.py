"""Which rows of Moodle's worksheet a mark belongs in."""

import re
from collections import defaultdict
from collections.abc import Mapping

from batchlab.course.roster import EMAIL, ID, LOGIN, MOODLE, SIS, folded, letters
from batchlab.marks.mark import Mark

_Row = list[str]


class Index:
    def __init__(self, rows: list[_Row], identifier: int, name: int, columns: set[int]) -> None:
        self.identifier, self.name = identifier, name
        self.by_number = {self.number(row): row for row in rows}
        self.by_cell: dict[str, list[_Row]] = defaultdict(list)
        self.by_group: dict[str, list[_Row]] = defaultdict(list)
        for row in rows:
            for cell in {folded(row[column]) for column in columns}:
                self.by_cell[cell].append(row)
            for cell in {letters(row[column]) for column in columns - {name}}:
                self.by_group[cell].append(row)

    def number(self, row: _Row) -> str:
        return re.split(r"\D", row[self.identifier].strip())[-1]

    def rows_of(self, mark: Mark, ids: Mapping[str, str]) -> tuple[list[_Row], str]:
        """One, or those of a group's members. If there is none, the cause."""
        if MOODLE in ids and ID not in ids:
            return self._of_a_folder(ids[MOODLE], mark.name or "")
        for id in [ids[kind] for kind in (EMAIL, SIS, LOGIN, ID) if kind in ids] or [mark.id]:
            if len(found := self.by_cell.get(folded(id), [])) > 1:
                return [], f"fits {len(found)} rows, and is left out."
            if found:
                return found, ""
        if MOODLE in ids:
            return self._of_a_folder(ids[MOODLE], mark.name or "", in_a_group=False)
        return [], "is not in the worksheet."

    def _of_a_folder(
        self, number: str, name: str, *, in_a_group: bool = True
    ) -> tuple[list[_Row], str]:
        """A group's folder has the group's number, which may also be some participant's."""
        row, words = self.by_number.get(number), letters(name)
        own = letters("".join(row[self.name : self.name + 1])) if row else ""
        if in_a_group and words and words != own and (members := self.by_group.get(words)):
            return members, ""
        # Under blind marking, the folder is named as the row's identifier is.
        is_blind = row and letters(row[self.identifier]).endswith(words + number)
        if row and (is_blind or (own and words.endswith(own))):
            return [row], ""
        if row:
            return [], f"is {name}, but that number is another's in the worksheet. It is left out."
        return [], "is not in the worksheet."
