"""One run of `batchlab grade`, from the download to the report."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from batchlab.cohort import outputs, remote, similarity
from batchlab.cohort.grading import Graded, grade_upload, settings_digest, unanswered
from batchlab.cohort.journal import Journal, open_journal
from batchlab.cohort.summary import Summary
from batchlab.core.storage import digest
from batchlab.core.task import Sandbox
from batchlab.course.assignment import Assignment
from batchlab.intake import archives
from batchlab.intake.downloads import Download, find_uploads
from batchlab.intake.uploads import Upload
from batchlab.marks import overrides
from batchlab.marks.mark import Mark
from batchlab.marks.report import Cohort, Report
from batchlab.reports import gradebooks
from batchlab_reference.errors import InputError

Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]


class Workers(NamedTuple):
    jobs: int
    """On this machine."""
    remotes: Sequence[str] = ()


def check_folders(source: Path, out: Path) -> None:
    if not source.exists():
        raise InputError(source, "there is no such folder or archive.")
    source, out = source.resolve(), out.resolve()
    if out == source or (source in out.parents and out.parent != source):
        raise InputError(out, "the results cannot go inside an upload. Choose another --out.")


def grade_cohort(
    source: Path,
    out: Path,
    assignment: Assignment,
    workers: Workers,
    redo: Collection[str],
    progress: Progress,
) -> Summary:
    lab, source, out = assignment.lab, source.resolve(), out.resolve()
    with open_journal(out, lab.name) as journal, _unpacked(source, journal) as (folder, left_out):
        if folder != source:
            remote.obstacles(workers.remotes, folder)
        assignment = replace(assignment, private=(folder, out), replays=journal.state / "replays")
        download = find_uploads(folder, lab.files, out)
        download = replace(download, ignored=[*left_out, *download.ignored])
        uploads = {upload.id: upload for upload in download.uploads}
        own_marks = overrides.read(out, uploads, assignment.rubric)
        if unknown := set(redo) - uploads.keys():
            raise InputError("--redo", f"no upload has the id {min(unknown)}.")

        settings = settings_digest(assignment)
        keys = {
            id: digest([settings, upload.digest(), repr(replace(upload, parts=()))])
            for id, upload in uploads.items()
        }
        todo = {
            id: replace(upload, afresh=id in redo)
            for id, upload in uploads.items()
            if id in redo or journal.keys.get(id) != keys[id]
        }
        failed = _grade(assignment, todo, workers, journal, keys, progress) if todo else {}
        graded = {id: _best(journal.results.get(id), failed.get(id)) for id in uploads}
        marks = [one.entry.overridden(own_marks.get(id, {})) for id, one in graded.items()]
        cohort = _cohort(assignment, download, marks, graded)
        changes = outputs.write_all(journal, lab, Report(marks, cohort), graded)
        journal.compact()
    failures = {id: one.entry.error for id, one in failed.items()}
    return Summary(marks, cohort, changes, len(todo), failures, journal.set_aside)


def _grade(
    assignment: Assignment,
    todo: Mapping[str, Upload],
    workers: Workers,
    journal: Journal,
    keys: Mapping[str, str],
    progress: Progress,
) -> dict[str, Graded]:
    """Saves each good result at once, and returns the others."""
    failed: dict[str, Graded] = {}
    waiting = dict(todo)
    with progress(len(todo)) as advance:

        def on_graded(graded: Graded) -> None:
            if graded.entry.error:
                failed[graded.entry.id] = graded
            else:
                journal.save(keys[graded.entry.id], graded)
            del waiting[graded.entry.id]
            advance()

        local, uploads = min(workers.jobs, len(todo)), list(todo.values())
        if local <= 1 and not workers.remotes:
            for upload in uploads:
                on_graded(grade_upload(assignment, upload))
            return failed
        from batchlab.cohort.xdist_session import run_session

        said = run_session((assignment, uploads), ["popen"] * local + [*workers.remotes], on_graded)
    cause = f"its worker stopped without an answer ({said[:200]})."
    return failed | {id: unanswered(assignment, upload, cause) for id, upload in waiting.items()}


def _best(saved: Graded | None, failed: Graded | None) -> Graded:
    """Our own failure never replaces a good result, however old."""
    if saved and failed:
        note = f"This is an earlier result. Grading it again failed. {failed.entry.error}"
        mark = replace(saved.entry, notes=(*saved.entry.notes, note), stale=True)
        return replace(saved, entry=mark)
    best = saved or failed
    assert best
    return best


def _cohort(
    assignment: Assignment, download: Download, marks: Sequence[Mark], graded: Mapping[str, Graded]
) -> Cohort:
    lab, course, workload = assignment.lab, assignment.course, assignment.workload
    isolated, warnings = assignment.sandbox is Sandbox.BUBBLEWRAP, []
    if not isolated:
        warnings.append("Students' code ran without isolation, as --allow-unisolated permitted.")
    if not course.secret:
        warnings.append("The course has no secret, so anyone can compute the hidden workload.")
    if workload:
        warnings += [f"Workload: {text}" for text in lab.workload_warnings(workload.data)]
    if doubled := sorted(set(gradebooks.several_uploads(marks).values())):
        warnings.append(f"More than one upload, of which you must keep one: {', '.join(doubled)}")
    if download.ignored:
        warnings.append(f"Not taken for uploads: {', '.join(download.ignored[:20])}")
    usual = lab.read_workload(lab.folder / lab.input_name)
    similar = similarity.clusters(
        {id: one.fingerprints for id, one in graded.items()},
        starter=similarity.fingerprints(lab.starter(usual)),
        reference=similarity.fingerprints(lab.scripts(usual)),
        teams={upload.id: upload.variant for upload in download.uploads},
    )
    return Cohort(lab.name, course.name, download.layout, isolated, not workload, warnings, similar)


@contextmanager
def _unpacked(source: Path, journal: Journal) -> Iterator[tuple[Path, list[str]]]:
    """The folder of uploads, and the names that could not be taken from an archive."""
    if source.is_dir():
        yield source, []
        return
    shutil.rmtree(folder := journal.state / "download", ignore_errors=True)
    folder.mkdir()
    try:
        yield folder, archives.unpack(source, folder, archives.DOWNLOAD, str(source))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
