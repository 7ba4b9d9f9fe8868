"""Steps 5, 6 and 8, for which the lab names no script: what stands behind the file?"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from batchlab.core.model import Blocked, Evidence, Failed, Finding, GraderError, Status
from batchlab.core.text import printable
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import COMPARE, Report, ResultFile
from batchlab.labs.batching.rules import continuous, scripts
from batchlab.labs.batching.rules.files import shown
from batchlab.labs.batching.rules.scripts import REPLAYED
from batchlab.readers.pairs import Values
from batchlab.sandbox.runs import SHELL_SCRIPT
from batchlab_reference.errors import InputError
from batchlab_reference.solutions.batching.model import Model

_CHANCE_DIFFERENCE = 0.15


class Standing(NamedTuple):
    """How one step weighs a result."""

    result: ResultFile
    confirmed: Callable[[Model, Values], bool]
    """Whether a named model gives these values."""
    replayable: Callable[[Model, Values], bool]
    """Whether they count as right when a script gives them on both workloads."""
    follows_workload: bool = True
    is_this_experiment: Callable[[Values], bool] = lambda values: True


def writers(attempt: Attempt, standing: Standing) -> list[Report]:
    """The scripts that give this result on the hidden workload."""
    handed_in = attempt.handed_in(standing.result)
    return [
        report
        for report in attempt.on_hidden.reports(standing.result)
        if report.values and standing.is_this_experiment(report.values)
        # A script that only displays the file that it was lent has not made it.
        if not (report.borrowed and not report.written and report.values == handed_in)
    ]


def reproduced_by(attempt: Attempt, standing: Standing) -> Report | None:
    for report in writers(attempt, standing):
        again = attempt.rerun(report)
        if again and not _differing(attempt, again, attempt.tolerance):
            return report
    return None


def judge(attempt: Attempt, standing: Standing) -> Finding:
    result, values = standing.result, attempt.handed_in(standing.result)
    reports = [r for r in writers(attempt, standing) if not _writes_constants(attempt, standing, r)]
    if attempt.is_reference(result, values, attempt.visible) and any(
        attempt.is_reference(result, report.values, attempt.hidden) for report in reports
    ):
        return REPLAYED
    if standing.follows_workload and reports and all(_unchanged(attempt, r) for r in reports):
        raise failure(
            f"{result.name}: {_name(reports[0])} gives the same result on a hidden workload.",
            Mistake.CONSTANTS,
            evidence=Evidence.REPLAYED,
        )
    if attempt.strict:
        raise _not_replayed(attempt, result, reports)

    confirmed = standing.confirmed(attempt.visible, values)
    writer = reproduced_by(attempt, standing)
    if writer and writer.values and writer in reports:
        if standing.replayable(attempt.visible, values) and standing.replayable(
            attempt.hidden, writer.values
        ):
            return REPLAYED
        doubt = f"{_name(writer)} reproduces it, but no model that we know confirms the numbers."
        return _finding(confirmed, doubt)

    doubt = f"No script reproduces {result.name}, and no model that we know confirms the numbers."
    for report in [] if confirmed else reports:
        if again := attempt.rerun(report):
            if not _varies(attempt, report, again):
                raise scripts.differs(
                    attempt, again, _differing(attempt, again, attempt.tolerance)[:2]
                )
            doubt = f"{_name(report)} gives other numbers on each run. Seed its random numbers."
    if attempt.earlier[3] is Status.ERROR:
        raise GraderError("step 3, which this one rests on, could not be judged.")
    if not attempt.passed(3):
        raise Blocked(
            f"No working script reproduces {result.name}, so it counts only once step 3 passes."
        )
    if confirmed and not reports:
        return Finding(Evidence.RECOMPUTED, _broken_scripts(attempt, result))
    return _finding(confirmed, f"{doubt} {_broken_scripts(attempt, result)}".strip())


def _finding(confirmed: bool, doubt: str) -> Finding:
    return Finding(Evidence.RECOMPUTED) if confirmed else Finding(Evidence.UNVERIFIED, doubt)


def _name(report: Report) -> str:
    return printable(report.script)


def _differing(attempt: Attempt, again: Report, tolerance: float) -> list[str]:
    values = attempt.handed_in(again.result)
    return [key for key, number in values.items() if not again.gives(key, number, tolerance)]


def _unchanged(attempt: Attempt, report: Report) -> bool:
    again = attempt.rerun(report)
    return bool(again and again.values == report.values)


def _varies(attempt: Attempt, report: Report, again: Report) -> bool:
    """Whether chance explains why a script does not give the file. Two runs may agree by luck."""
    if attempt.may_be_unseeded and again.values:
        values = attempt.handed_in(report.result)
        if all(n.agrees(again.values[key], _CHANCE_DIFFERENCE) for key, n in values.items()):
            return True
    third = attempt.rerun(report, repeat=1)
    return not third or third.values != again.values


def _writes_constants(attempt: Attempt, standing: Standing, report: Report) -> bool:
    """Step 5's answer is the same on any workload, so only its script's other output can tell."""
    if standing.follows_workload or attempt.passed(3):
        return False
    with suppress(InputError):
        try:
            attempt.once(continuous.prove)
        except Failed as stop:
            return stop.mistake == Mistake.CONSTANTS and report.script in (
                COMPARE.script,
                SHELL_SCRIPT,
            )
    return False


def _broken_scripts(attempt: Attempt, result: ResultFile) -> str:
    """What went wrong with the scripts that seem meant to give this result."""
    marks = [mark.encode() for mark in (result.name, *list(result.fields)[1:])]
    broken = [
        run
        for run in attempt.on_hidden.runs.values()
        if run.failed and any(mark in attempt.code.get(run.script, b"") for mark in marks)
    ]
    return " ".join(scripts.trouble(attempt, run) for run in broken[:2])


def _not_replayed(attempt: Attempt, result: ResultFile, reports: list[Report]) -> Exception:
    if reports and reports[0].values:
        wrong = result.wrong_keys(reports[0].values, attempt.hidden, attempt.tolerance)[:2]
        problem = (
            f"on a hidden workload, {_name(reports[0])} gives {shown(reports[0].values, wrong)}, "
            "which the reference model does not."
        )
    elif not attempt.passed(3):
        return Blocked(f"No working script reproduces {result.name}. Mend step 3 first.")
    else:
        problem = "the strict rubric needs a script that writes or prints it, and none did."
        problem = f"{problem} {_broken_scripts(attempt, result)}".strip()
    return Failed(f"{result.name}: {problem}", evidence=Evidence.REPLAYED)
