"""`batchlab grade`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchlab.cli import OUR_FAULT
from batchlab.cli._options import (
    CourseFolder,
    RubricName,
    SandboxMode,
    ScriptTimeout,
    Variants,
    WorkloadFile,
)

if TYPE_CHECKING:
    from batchlab.cohort.run import Outcome

_LISTED = 20


def command(
    source: Annotated[
        Path, typer.Argument(metavar="PATH", help="A folder of uploads, or a platform's download.")
    ],
    lab: Annotated[str, typer.Option(metavar="NAME", help="A name from `batchlab labs`.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Use the same one to resume or regrade.")
    ],
    jobs: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="On this machine. Default: one a core, or 0 with --tx."
        ),
    ] = None,
    tx: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="A remote worker: ssh=HOST//python=PATH."),
    ] = None,
    variants: Variants = False,
    course: CourseFolder = None,
    rubric: RubricName = None,
    workload: WorkloadFile = None,
    script_timeout: ScriptTimeout = None,
    redo: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Replay this upload afresh.")
    ] = None,
    sandbox: SandboxMode = None,
    allow_unisolated: Annotated[
        bool, typer.Option("--allow-unisolated", help="Go on without a sandbox.")
    ] = False,
) -> None:
    """Grade a cohort. Exits 0 when every upload got a result, whatever the scores."""
    from batchlab import catalog
    from batchlab.cohort.plan import Plan
    from batchlab.cohort.run import Crew, grade_cohort
    from batchlab.core.model import Sandbox
    from batchlab.course.assignment import choose_rubric, choose_workload, open_course

    if variants and workload:
        raise typer.BadParameter("--variants and --workload exclude each other.")
    if jobs == 0 and not tx:
        raise typer.BadParameter("--jobs 0 needs a worker from --tx.")
    chosen, taught = catalog.load(lab), open_course(course)
    plan = Plan(
        lab=chosen.name,
        course=taught,
        rubric=choose_rubric(chosen, taught, rubric, script_timeout),
        workload=None if variants else choose_workload(chosen, taught, None, workload),
        sandbox=Sandbox.BUBBLEWRAP,
    )
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    local = jobs if jobs is not None else 0 if tx else cores
    crew = Crew(local, tx or [], allow_unisolated, sandbox or os.environ.get("BATCHLAB_SANDBOX"))
    try:
        outcome = grade_cohort(source, out, plan, crew, redo or [], _progress)
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    from batchlab.core.text import printable

    for line in _summary(outcome, out):
        print(printable(line))
    raise typer.Exit(OUR_FAULT if outcome.failures else 0)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    with typer.progressbar(length=total, label="Grading", show_pos=True, file=sys.stderr) as bar:
        yield lambda: bar.update(1)


def _summary(outcome: "Outcome", out: Path) -> Iterator[str]:
    from batchlab.cohort import outputs
    from batchlab.reports.json_report import mark, upload_problem

    def listing(heading: str, lines: list[str]) -> Iterator[str]:
        if lines:
            yield f"{heading} ({len(lines)}):"
            yield from (f"  {line}" for line in lines[:_LISTED])
            yield from [f"  and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)

    entries, cohort = outcome.report["submissions"], outcome.report["cohort"]
    marks = [score for entry in entries if (score := mark(entry)) is not None]
    kept = len(entries) - outcome.graded_now
    yield f"{len(entries)} submissions: {outcome.graded_now} graded now, {kept} unchanged."
    if marks:
        doubtful = sum(bool(entry["unverified_points"]) for entry in entries)
        yield (
            f"Mean {sum(marks) / len(marks):.1f} of {entries[0]['max_score']}. With unverified "
            f"passes: {doubtful}. Groups of similar scripts: {len(cohort['similar'])}."
        )
    moved = [
        f"{id}: {' -> '.join('none' if n is None else str(n) for n in scores)} ({why})"
        for id, *scores, why in outcome.changes
    ]
    yield from listing(f"Marks that moved, also in {outputs.CHANGES}", moved)
    broken = [f"{e['id']}: {problem}" for e in entries if (problem := upload_problem(e))]
    yield from listing("Broken uploads", broken)
    failures = [f"{id}: {cause}" for id, cause in sorted(outcome.failures.items())]
    yield from listing("Not graded, through our fault. Run the same command to try again", failures)
    yield from (f"Warning: {warning}" for warning in cohort["warnings"])
    yield from (f"A file that had been edited is kept as {path}." for path in outcome.set_aside)
    yield f"See {out / outputs.OVERVIEW} and {out / outputs.GRADEBOOK}."
