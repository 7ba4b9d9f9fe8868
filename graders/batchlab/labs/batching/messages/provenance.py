"""Steps 5, 6 and 8, for which the lab names no script: does a script or a model give the file?"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from batchlab.kit import (
    REPLAYED,
    SHELL_SCRIPT,
    Blocked,
    Evidence,
    Failed,
    Finding,
    GraderError,
    Status,
    Values,
    printable,
)
from batchlab.labs.batching.messages import continuous, own_labels, scripts
from batchlab.labs.batching.messages.files import shown
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import COMPARE, Output, ResultFile
from batchlab.labs.batching.work import BatchingWork, NoResult
from batchlab_reference.errors import InputError
from batchlab_reference.solutions.batching.model import Model

_CHANCE_DIFFERENCE = 0.15


class Expectation(NamedTuple):
    """Which values of a result file count as right."""

    result: ResultFile
    confirmed: Callable[[Model, Values], bool]
    """Whether a named model gives these values."""
    examine: Callable[[Output], bool]
    """Whether replays show a script to be right. It raises if they show it to be wrong."""
    follows_workload: bool = True
    is_this_experiment: Callable[[Output], bool] = lambda output: True


def writers(work: BatchingWork, expectation: Expectation) -> list[Output]:
    """The scripts that give this result on the hidden workload."""
    handed_in = work.handed_in(expectation.result)
    outputs = work.on_hidden.outputs(expectation.result)
    return [
        output
        for output in outputs or work.once(own_labels.writers, expectation.result)
        if output.values and expectation.is_this_experiment(output)
        # A script that only displays the file that it was lent has not made it.
        if not (output.borrowed and not output.written and output.values == handed_in)
    ]


def reproduced_by(work: BatchingWork, expectation: Expectation) -> Output | None:
    for output in writers(work, expectation):
        again = work.rerun(output)
        if again and not _differing(work, again, work.tolerance):
            return output
    return None


def judge(work: BatchingWork, expectation: Expectation) -> Finding:
    result, values = expectation.result, work.handed_in(expectation.result)
    outputs = [r for r in writers(work, expectation) if not _writes_constants(work, expectation, r)]
    if work.is_reference(result, values, work.visible) and any(
        work.is_reference(result, output.values, work.hidden) for output in outputs
    ):
        return REPLAYED
    if expectation.follows_workload and outputs and all(_unchanged(work, r) for r in outputs):
        raise failure(
            f"{result.name}: {_name(outputs[0])} gives the same result on a hidden workload.",
            Mistake.CONSTANTS,
            evidence=Evidence.REPLAYED,
        )
    if work.strict:
        raise _not_replayed(work, result, outputs)

    writer = reproduced_by(work, expectation)
    if writer and writer in outputs:
        if is_right(expectation, writer):
            return REPLAYED
        doubt = f"{_name(writer)} reproduces it, but other workloads do not confirm its model."
        return Finding(Evidence.UNVERIFIED, doubt)
    return _without_a_writer(work, expectation, outputs)


def _without_a_writer(
    work: BatchingWork, expectation: Expectation, outputs: list[Output]
) -> Finding:
    """No script gives the file that was handed in, though some may give other numbers."""
    result, unseeded = expectation.result, None
    confirmed = expectation.confirmed(work.visible, work.handed_in(result))
    for output in outputs:
        if again := work.rerun(output):
            if _varies(work, output, again):
                is_right(expectation, output)  # It may be shown wrong, but not vouch for the file.
                unseeded = output
            elif not confirmed:
                raise scripts.differs(work, again, _differing(work, again, work.tolerance)[:2])
    if work.statuses[3] is Status.ERROR:
        raise GraderError("step 3, which this one rests on, could not be judged.")
    if not work.passed(3):
        raise Blocked(
            f"No working script reproduces {result.name}, so it counts only once step 3 passes."
        )
    if unseeded:
        doubt = f"{_name(unseeded)} gives other numbers on each run. Seed its random numbers."
        return Finding(Evidence.UNVERIFIED, doubt)
    broken, review = _broken_scripts(work, result), work.task.rubric.review_no_script
    if confirmed and not outputs and not review:
        return Finding(Evidence.RECOMPUTED, broken)
    fit = "fit a model that we know" if confirmed else "meet the lab's rules"
    doubt = f"The numbers {fit}, but no script reproduces {result.name}. {broken}"
    return Finding(Evidence.UNVERIFIED, doubt.strip(), withhold=review)


def confirmed_on_both(
    work: BatchingWork, confirmed: Callable[[Model, Values], bool], writer: Output
) -> bool:
    again = work.rerun(writer)
    pairs = ((work.visible, again and again.values), (work.hidden, writer.values))
    return all(values and confirmed(model, values) for model, values in pairs)


def is_right(expectation: Expectation, writer: Output) -> bool:
    try:
        return expectation.examine(writer)
    except NoResult:
        return False


def _name(output: Output) -> str:
    return printable(output.script)


def _differing(work: BatchingWork, again: Output, tolerance: float) -> list[str]:
    values = work.handed_in(again.result)
    return [key for key, number in values.items() if not again.gives(key, number, tolerance)]


def _unchanged(work: BatchingWork, output: Output) -> bool:
    again = work.rerun(output)
    return bool(again and again.values == output.values)


def _varies(work: BatchingWork, output: Output, again: Output) -> bool:
    """Whether chance explains why a script does not give the file. Two runs may agree by luck."""
    if work.may_be_unseeded and again.values:
        values = work.handed_in(output.result)
        if all(n.agrees(again.values[key], _CHANCE_DIFFERENCE) for key, n in values.items()):
            return True
    third = work.rerun(output, repeat=1)
    return not third or third.values != again.values


def _writes_constants(work: BatchingWork, expectation: Expectation, output: Output) -> bool:
    """Step 5's answer is the same on any workload, so only its script's other output can tell."""
    if expectation.follows_workload or work.passed(3):
        return False
    with suppress(InputError):
        try:
            work.once(continuous.prove)
        except Failed as stop:
            return stop.mistake == Mistake.CONSTANTS and output.script in (
                COMPARE.script,
                SHELL_SCRIPT,
            )
    return False


def _broken_scripts(work: BatchingWork, result: ResultFile) -> str:
    """What went wrong with the scripts that seem meant to give this result."""
    marks = [mark.encode() for mark in (result.name, *list(result.fields)[1:])]
    broken = [
        run
        for run in work.on_hidden.runs.values()
        if run.failed and any(mark in work.code.get(run.script, b"") for mark in marks)
    ]
    return " ".join(str(work.crash(run)) for run in broken[:2])


def _not_replayed(work: BatchingWork, result: ResultFile, outputs: list[Output]) -> Exception:
    if outputs and outputs[0].values:
        wrong = result.wrong_keys(outputs[0].values, work.hidden, work.tolerance)[:2]
        problem = (
            f"on a hidden workload, {_name(outputs[0])} gives {shown(outputs[0].values, wrong)}, "
            "which the reference model does not."
        )
    elif not work.passed(3):
        return Blocked(f"No working script reproduces {result.name}. Mend step 3 first.")
    else:
        problem = "the strict rubric needs a script that writes or prints it, and none did."
        problem = f"{problem} {_broken_scripts(work, result)}".strip()
    return Failed(f"{result.name}: {problem}", evidence=Evidence.REPLAYED)
