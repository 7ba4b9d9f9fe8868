"""One run of `batchlab grade`, from the download to the report."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from batchlab import catalog
from batchlab.cohort import outputs, overrides, remote, similarity, workers
from batchlab.cohort.plan import Graded, Plan
from batchlab.cohort.store import Store, opened_store
from batchlab.core.model import Lab, Sandbox
from batchlab.core.storage import digest, files_in
from batchlab.intake import archives
from batchlab.intake.downloads import Download, find_uploads
from batchlab.intake.uploads import Upload
from batchlab.reports import gradebooks, json_report
from batchlab.sandbox import bubblewrap
from batchlab_reference.errors import InputError

Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]


@dataclass(frozen=True)
class Crew:
    jobs: int
    remotes: Sequence[str]
    allow_unisolated: bool
    sandbox: str | None = None

    def specs(self, uploads: int) -> list[str]:
        local = min(self.jobs, uploads)
        return ["popen"] * local + list(self.remotes) if local > 1 or self.remotes else []

    def choose_sandbox(self, needed: Sequence[Path]) -> Sandbox:
        """One way of replaying for the whole cohort, so that everyone is treated alike."""
        if self.sandbox not in (None, "auto", Sandbox.BUBBLEWRAP, Sandbox.REDIRECT):
            raise InputError(f"sandbox {self.sandbox!r}", "choose auto, bubblewrap or redirect.")
        obstacles = {f"--tx {spec}": remote.obstacle_on(spec, needed) for spec in self.remotes}
        if self.sandbox == Sandbox.REDIRECT:
            obstacles["--sandbox"] = "redirected paths are no sandbox"
        elif self.jobs:
            obstacles["This machine"] = bubblewrap.obstacle()
        for place, obstacle in obstacles.items():
            if obstacle and (not self.allow_unisolated or self.sandbox == Sandbox.BUBBLEWRAP):
                raise InputError(
                    place,
                    f"{obstacle}, so students' code would run with all your rights. Set up "
                    "bubblewrap, or pass --allow-unisolated if you trust every upload.",
                )
        return Sandbox.REDIRECT if any(obstacles.values()) else Sandbox.BUBBLEWRAP


@dataclass(frozen=True)
class Outcome:
    report: json_report.Report
    changes: list[outputs.Change]
    graded_now: int
    failures: dict[str, str]
    """The uploads on which we failed in this run, and why."""
    set_aside: list[Path]


def grade_cohort(
    source: Path, out: Path, plan: Plan, crew: Crew, redo: Collection[str], progress: Progress
) -> Outcome:
    lab = catalog.load(plan.lab)
    if not source.exists():
        raise InputError(source, "there is no such folder or archive.")
    source, out = source.resolve(), out.resolve()
    if out == source or (source in out.parents and out.parent != source):
        raise InputError(out, "the results cannot go inside an upload. Choose another --out.")
    plan = replace(plan, sandbox=crew.choose_sandbox([source]))
    with opened_store(out, lab.name) as store, _unpacked(source, store) as (folder, left_out):
        if folder != source:
            for spec in crew.remotes:
                remote.obstacle_on(spec, [folder])
        plan = replace(
            plan, private=(plan.course.folder, folder, out), replays=store.state / "replays"
        )
        download = find_uploads(folder, lab.files, out)
        download = replace(download, ignored=[*left_out, *download.ignored])
        ids = {upload.id: None for upload in download.uploads}
        own_marks = overrides.read(out, ids, plan.rubric)
        if unknown := set(redo) - ids.keys():
            raise InputError("--redo", f"no upload has the id {min(unknown)}.")

        settings = plan.digest()
        keys = {
            u.id: digest([settings, u.digest(), repr(replace(u, parts=()))])
            for u in download.uploads
        }
        todo = [
            replace(upload, afresh=upload.id in redo)
            for upload in download.uploads
            if upload.id in redo or store.results.get(upload.id, {}).get("key") != keys[upload.id]
        ]
        failed = _grade(plan, todo, crew, store, keys, progress)
        graded = {id: _best(store.results.get(id), failed.get(id)) for id in ids}
        entries = [overrides.applied(one["entry"], own_marks) for one in graded.values()]
        report = _report(lab, plan, download, entries, graded)
        changes = outputs.write_all(store, lab, report, graded)
        store.compact()
    failures = {id: json_report.first_error(one["entry"]) for id, one in failed.items()}
    return Outcome(report, changes, len(todo), failures, store.set_aside)


def _grade(
    plan: Plan,
    todo: list[Upload],
    crew: Crew,
    store: Store,
    keys: dict[str, str],
    progress: Progress,
) -> dict[str, Graded]:
    """Saves each good result at once, and returns the others."""
    failed: dict[str, Graded] = {}
    waiting = {upload.id: upload for upload in todo}
    if not todo:
        return failed
    with progress(len(todo)) as advance:

        def on_graded(graded: Graded) -> None:
            id = graded["entry"]["id"]
            if json_report.has_error(graded["entry"]):
                failed[id] = graded
            else:
                store.save(keys[id], graded)
            del waiting[id]
            advance()

        said = workers.grade_all(plan, todo, crew.specs(len(todo)), on_graded)
    cause = f"its worker stopped without an answer ({said[:200]})."
    return failed | {id: plan.lost(upload, cause) for id, upload in waiting.items()}


def _best(saved: Graded | None, failed: Graded | None) -> Graded:
    """Our own failure never replaces a good result, however old."""
    if saved and failed:
        cause = json_report.first_error(failed["entry"])
        notes = [
            *saved["entry"]["notes"],
            f"This is an earlier result. Grading it again failed. {cause}",
        ]
        return saved | {"entry": saved["entry"] | {"notes": notes, "stale": True}}
    best = saved or failed
    assert best
    return best


def _report(
    lab: Lab[Any],
    plan: Plan,
    download: Download,
    entries: list[json_report.Entry],
    graded: dict[str, Graded],
) -> json_report.Report:
    warnings = []
    if plan.sandbox is not Sandbox.BUBBLEWRAP:
        warnings.append("Students' code ran without isolation, as --allow-unisolated permitted.")
    if not plan.course.secret:
        warnings.append("The course has no secret, so anyone can compute the hidden workload.")
    if plan.workload:
        warnings += [f"Workload: {text}" for text in lab.workload_warnings(plan.workload.data)]
    if doubled := sorted(set(gradebooks.several_uploads(entries).values())):
        warnings.append(f"More than one upload, of which you must keep one: {', '.join(doubled)}")
    if download.ignored:
        warnings.append(f"Not taken for uploads: {', '.join(download.ignored[:20])}")
    similar = similarity.clusters(
        {id: one["fingerprints"] for id, one in graded.items()},
        starter=similarity.fingerprints(files_in(lab.folder / "starter")),
        reference=similarity.fingerprints(files_in(lab.solution)),
        teams={upload.id: upload.variant for upload in download.uploads},
    )
    cohort = {
        "lab": lab.name,
        "course": plan.course.name,
        "layout": download.layout,
        "isolated": plan.sandbox is Sandbox.BUBBLEWRAP,
        "variants": plan.workload is None,
        "warnings": warnings,
        "similar": similar,
    }
    return {"format": json_report.FORMAT, "cohort": cohort, "submissions": entries}


@contextmanager
def _unpacked(source: Path, store: Store) -> Iterator[tuple[Path, list[str]]]:
    """The folder of uploads, and the names that could not be taken from an archive."""
    if source.is_dir():
        yield source, []
        return
    folder = store.state / "download"
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
    folder.mkdir()
    try:
        yield folder, archives.unpack(source, folder, archives.DOWNLOAD, str(source))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
