"""Feedback on the repository in the current folder, in GitHub Actions or Classroom 50."""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from batchlab.cohort.grading import grade_upload
from batchlab.cohort.hosted import exported
from batchlab.cohort.variants import record_in
from batchlab.core.storage import write_atomically
from batchlab.core.task import Sandbox
from batchlab.intake.uploads import Upload
from batchlab.reports import platforms


def main(package: Path, work: Path) -> int:
    # Nothing here is secret and no grade rests on it, so it goes on without bubblewrap.
    assignment = exported(package, Sandbox.REDIRECT)
    record = record_in(work)
    owner = os.environ.get("OWNER") or os.environ.get("GITHUB_ACTOR") or "test"
    student = (record and record.student) or owner
    mark = grade_upload(assignment, Upload(student, ((work.name, work),), student)).entry
    summary = platforms.github_summary(mark).encode()
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "ab") as file:
            file.write(summary)
    print(f"Score: {mark.score}/{mark.max_score}" if not mark.error else platforms.NO_GRADE)
    if mark.error:
        # Classroom 50 records this as its own failure, and not as a score.
        return 3
    if "CLASSROOM" in os.environ:
        result = platforms.classroom50(mark, os.environ, datetime.now(UTC))
        write_atomically(work / "result.json", json.dumps(result).encode())
        write_atomically(work / "release-body.md", summary)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path.cwd()))
