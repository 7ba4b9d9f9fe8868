"""Choosing the commit of a repository that is graded."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from batchlab.core.folder import Folder
from batchlab.core.lab import Lab
from batchlab.course.assignment import Assignment
from batchlab.course.term import Deadline
from batchlab.intake import repositories
from batchlab.intake.details import COMMIT
from batchlab.intake.repositories import Blob, Commit, Repository, blob_hash
from batchlab.intake.uploads import Upload
from batchlab.marks.late import is_accepted, lateness
from batchlab_reference.errors import InputError

_WorkIn = Callable[[Mapping[str, Blob]], set[str]]


def checked_out(
    upload: Upload, assignment: Assignment, deadline: Deadline | None, scratch: Path
) -> Upload:
    """With a commit's files in place of the repository. Any other upload stays as it is."""
    name, path = upload.parts[0]
    if not (folder := repositories.git_folder(path)):
        return upload
    lab, course = assignment.lab, assignment.course
    workload = (assignment.workload or course.workload(lab, upload.variant)).data
    given = {*map(blob_hash, (lab.starter(workload) | lab.inputs(workload)).values())}
    work_in = partial(_work, lab=lab, given=given)
    try:
        with repositories.opened(name, folder) as repository:
            commits = repository.commits()
            commit, files, doubt = _chosen(
                repository, commits, work_in, deadline, upload.details.time
            )
            later = _later_work(repository, commits, commit, work_in, deadline)
            head = files if commit == commits[0] else repository.files(commits[0])
            left_out = repository.write(files, work := scratch / name)
    except InputError as error:
        cause = f"{error} The folder was graded as it stands."
        return replace(upload, details=upload.details.with_doubt(COMMIT, cause))
    if folder != path and (changed := _uncommitted(path, head, lab)):
        doubt = f"{changed[:80]} has changes that are in no commit, and they were not graded."
    notes = [f"Left out as too large, or for its name: {one[:80]}" for one in left_out[:5]]
    details = replace(upload.details, time=upload.details.time or commit.time, commit=commit.hash)
    details = details if upload.details.time else replace(details, later_work=later)
    details = details.with_doubt(COMMIT, doubt) if doubt else details
    return replace(upload, parts=((name, work),), notes=(*upload.notes, *notes), details=details)


def _chosen(
    repository: Repository,
    commits: list[Commit],
    work_in: _WorkIn,
    deadline: Deadline | None,
    given: datetime | None,
) -> tuple[Commit, dict[str, Blob], str]:
    """The commit, its files, and why a person should look at the choice."""
    if given:
        # A time is typed to the minute.
        until = [commit for commit in commits if commit.time < given + timedelta(minutes=1)]
        commit = (until or commits)[0]
        return commit, repository.files(commit), "" if until else "No commit is as old as its time."
    if not deadline:
        return commits[0], repository.files(commits[0]), ""
    on_time = next((commit for commit in commits if not lateness(commit.time, deadline)), None)
    files = repository.files(on_time) if on_time else {}
    if on_time and (on_time == commits[0] or work_in(files)):
        return on_time, files, ""
    late = (one for one in commits if lateness(one.time, deadline))
    commit = next((one for one in late if is_accepted(one.time, deadline)), commits[0])
    cause = "No work was committed by the due date, and the course has no late policy."
    return commit, repository.files(commit), "" if deadline.policy else cause


def _later_work(
    repository: Repository,
    commits: list[Commit],
    chosen: Commit,
    work_in: _WorkIn,
    deadline: Deadline | None,
) -> str:
    later = commits[: commits.index(chosen)]
    taken = next((one for one in later if deadline and is_accepted(one.time, deadline)), None)
    if not (deadline and taken):
        return ""
    if work_in(repository.files(taken)) == work_in(repository.files(chosen)):
        return ""
    return (
        f"The last commit that was on time was graded. One of {deadline.shown(taken.time)} changes "
        "the work, and the late policy would take it. To grade that, give its time with --times."
    )


def _work(files: Mapping[str, Blob], lab: Lab[Any], given: set[str]) -> set[str]:
    """The lab's files and other scripts, but for those that are still as they were handed out."""
    own = (path for path in files if _is_of(lab, path) or path.endswith((".py", ".sh")))
    return {files[path].hash for path in own} - given


def _uncommitted(clone: Path, head: Mapping[str, Blob], lab: Lab[Any]) -> str:
    """A fresh clone has none. A student's own folder with a .git in it may."""
    for path, data in Folder(clone).contents.items():
        hashes = (blob_hash(data), blob_hash(data.replace(b"\r\n", b"\n")))
        if _is_of(lab, path) and not (path in head and head[path].hash in hashes):
            return path
    return ""


def _is_of(lab: Lab[Any], path: str) -> bool:
    return path.rpartition("/")[2].lower() in map(str.lower, lab.files)
