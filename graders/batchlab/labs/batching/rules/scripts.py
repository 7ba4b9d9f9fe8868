"""The three scripts that the lab names: whether they run, and whether they follow their input."""

from collections.abc import Callable
from typing import NamedTuple

from batchlab.core.folder import MAX_FILE_BYTES
from batchlab.core.model import Blocked, Evidence, Failed, Finding, Rule
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import SCRIPTS, Report, ResultFile
from batchlab.labs.batching.rules.files import shown
from batchlab.sandbox.runs import SHELL_SCRIPT, ScriptRun
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import decode

REPLAYED = Finding(Evidence.REPLAYED)


class Proof(NamedTuple):
    """A script's output that is right for the hidden workload."""

    report: Report
    finding: Finding = REPLAYED
    own_costs: bool = False
    """Whether it takes a cost model of the student's own to explain the output."""


Prover = Callable[[Attempt], Proof]


def runs(result: ResultFile) -> Rule[Attempt]:
    script = str(result.script)

    def check(attempt: Attempt) -> None:
        _require_source(attempt, script)
        run = attempt.on_hidden.runs.get(script)
        if not run or not run.failed:
            return
        # Another script may import this one, and supply what the command line would.
        if run.wants_arguments and any(r.values for r in attempt.on_hidden.reports(result)):
            return
        place = run.stopped_in(attempt.code)
        if place and place[0] != script and place[0] in SCRIPTS:
            other = attempt.on_hidden.runs.get(place[0])
            hung = other and other.limit and other.limit == run.limit
            if other and (hung or (other.failed and other.stopped_in(attempt.code) == place)):
                raise Blocked(f"{trouble(attempt, run)} Mend {place[0]} first.")
        raise Failed(trouble(attempt, run), "script-failed", evidence=Evidence.REPLAYED)

    return Rule(f"{script} runs", check)


def right_on_hidden(result: ResultFile, prover: Prover) -> Rule[Attempt]:
    label = f"{result.script} is right on a hidden workload"
    return Rule(label, lambda attempt: attempt.once(prover).finding)


def trouble(attempt: Attempt, run: ScriptRun) -> str:
    return run.trouble(attempt.task.rubric.limits, attempt.code)


def reports_or_fail(attempt: Attempt, result: ResultFile) -> list[Report]:
    """What the scripts said on the hidden workload. `strict` reads the lab's labels only."""
    _require_source(attempt, str(result.script))
    reports = attempt.on_hidden.reports(result)
    if attempt.strict:
        reports = [report for report in reports if report.values]
    own = attempt.on_hidden.runs.get(str(result.script))
    shell = attempt.on_hidden.runs.get(SHELL_SCRIPT)
    if not any(report.values or report.script == result.script for report in reports):
        for run in (own, shell):
            if run and run.failed:
                raise Failed(trouble(attempt, run), "script-failed", evidence=Evidence.REPLAYED)
    if not reports:
        form = " ".join(f"{key}=<number>" for key in result.fields)
        raise Failed(
            f"{result.script} ran, but gave no result under the lab's labels. It should write "
            f"{result.name} or print {form}",
            evidence=Evidence.REPLAYED,
        )
    return reports if attempt.strict else attempt.hidden_reports(result)


def wrong_on_hidden(
    attempt: Attempt, result: ResultFile, mistake: Mistake | None, otherwise: str
) -> Failed:
    report = attempt.on_hidden.reports(result)[0]
    said = shown(report.values) if report.values else "no number that fits"
    again = attempt.rerun(report)
    if mistake is None and again and _same(report, again):
        mistake = Mistake.CONSTANTS
    problem = (
        "gives the same result whatever its input"
        if mistake is Mistake.CONSTANTS
        else "is wrong on a hidden workload"
    )
    if attempt.strict and not mistake:
        otherwise += " The strict rubric accepts the handout's reference model only."
    if not report.values and not mistake:
        otherwise += f" To be sure that the result is seen, write {result.name}."
    return failure(
        f"{result.script} {problem}: it gave {said}.",
        mistake,
        otherwise,
        evidence=Evidence.REPLAYED,
    )


def proof_for_file(attempt: Attempt, result: ResultFile, prover: Prover, step: int) -> Proof:
    """A file earns nothing if its script ignores the input, and waits if the script is broken."""
    try:
        return attempt.once(prover)
    except (Failed, InputError) as stop:
        if isinstance(stop, Failed) and stop.mistake in (
            Mistake.CONSTANTS,
            Mistake.DIFFERENT_REQUESTS,
        ):
            raise failure(
                f"{result.name} earns nothing while {result.script} ignores its input.",
                Mistake(stop.mistake),
                evidence=Evidence.REPLAYED,
            ) from None
        raise Blocked(
            f"{result.name} counts once {result.script} can be replayed. Mend step {step} first."
        ) from None


def cause_in_script(attempt: Attempt, result: ResultFile, prover: Prover) -> Mistake | None:
    """Why a file is wrong, as far as its script shows."""
    try:
        again = attempt.rerun(attempt.once(prover).report)
    except Failed as stop:
        return Mistake(stop.mistake) if stop.mistake in set(Mistake) else None
    except InputError:
        return None
    values = attempt.handed_in(result).items()
    reproduced = not again or all(again.gives(k, n, attempt.tolerance) for k, n in values)
    return None if reproduced else Mistake.OTHER_VARIANT


def rerun_or_fail(attempt: Attempt, proof: Proof) -> Report:
    if again := attempt.rerun(proof.report):
        return again
    run = attempt.on_visible().runs.get(proof.report.script)
    cause = trouble(attempt, run) if run and run.failed else "it gave no result."
    raise Failed(
        f"{proof.report.result.name} could not be reproduced on your own workload: {cause}",
        "script-failed",
        evidence=Evidence.REPLAYED,
    )


def differs(attempt: Attempt, again: Report, keys: list[str]) -> Failed:
    """The file is not what its script gives on the same workload."""
    result = again.result
    gave = shown(again.values, keys) if again.values else "no such number"
    stop = failure(
        f"{result.name}: {shown(attempt.handed_in(result), keys)} is not what {again.script} "
        f"gives on this workload ({gave}).",
        Mistake.OTHER_VARIANT,
        evidence=Evidence.REPLAYED,
    )
    if attempt.may_take_options:
        stop.args = (f"{stop} If you ran it with options, put that command in {SHELL_SCRIPT}.",)
    return stop


def _same(first: Report, second: Report) -> bool:
    if first.values:
        return first.values == second.values
    return first.numbers == second.numbers


def _require_source(attempt: Attempt, script: str) -> None:
    text = decode(attempt.folder.read(script, MAX_FILE_BYTES), script)
    if all(line.lstrip().startswith("#") for line in text.splitlines() if line.strip()):
        raise InputError(script, "the file holds only comments.")
