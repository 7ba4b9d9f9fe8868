"""What is known of an upload besides its files. None of it changes how the work is graded."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

# What may be in doubt about a whole mark. A decision in overrides.yaml goes by the same word.
OWNER, VARIANT, TIME, COMMIT, LATE = "owner", "variant", "time", "commit", "late"
UPLOAD = "upload"

ANONYMOUS = "canvas_anonymous_id"
ATTACHMENT, ATTACHED_AS = NOT_IDS = "canvas_attachment", "canvas_attachment_type"
"""Feedback goes back to Canvas by these, so they are kept with the ids."""


def student_of(id: str) -> str:
    """A student's second upload has their id, followed by ` #2`."""
    return re.sub(r" #\d+$", "", id)


@dataclass(frozen=True)
class UploadDetails:
    ids: dict[str, str] = field(default_factory=dict)
    """By kind, as in the roster."""
    time: datetime | None = None
    is_late: bool | None = None
    """The platform's word, where it gives no time."""
    commit: str | None = None
    other_work: str = ""
    """Says that there may be more work than was graded, which matters only if points were lost."""
    due: datetime | None = None
    """With any extension of the student's, or of another who handed it in with them."""
    doubts: dict[str, str] = field(default_factory=dict)

    def with_doubt(self, kind: str, cause: str) -> Self:
        """The first cause stays."""
        return replace(self, doubts={kind: cause} | self.doubts)
