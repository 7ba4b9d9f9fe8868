"""The three scripts that the lab names: whether they run, and whether they follow their input."""

from collections.abc import Callable
from typing import NamedTuple

from batchlab.kit import REPLAYED, SHELL_SCRIPT, Blocked, Evidence, Failed, Finding, Rule
from batchlab.labs.batching.messages.files import shown
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import SCRIPTS, Output, ResultFile
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import decode


class Proof(NamedTuple):
    """A script's output that is right for the hidden workload."""

    output: Output
    finding: Finding = REPLAYED
    own_costs: bool = False
    """Whether it takes a cost model of the student's own to explain the output."""


Prover = Callable[[BatchingWork], Proof]


def runs(result: ResultFile) -> Rule[BatchingWork]:
    script = str(result.script)

    def check(work: BatchingWork) -> None:
        _require_source(work, script)
        run = work.on_hidden.runs.get(script)
        if not run or not run.failed:
            return
        # Another script may import this one, and supply what the command line would.
        if run.wants_arguments and any(r.values for r in work.on_hidden.outputs(result)):
            return
        place = run.stopped_in(work.code)
        if place and place[0] != script and place[0] in SCRIPTS:
            other = work.on_hidden.runs.get(place[0])
            hung = other and other.limit and other.limit == run.limit
            if other and (hung or (other.failed and other.stopped_in(work.code) == place)):
                raise Blocked(f"{work.crash(run)} Mend {place[0]} first.")
        raise work.crash(run)

    return Rule(f"{script} runs", check)


def outputs_or_fail(work: BatchingWork, result: ResultFile) -> list[Output]:
    """What the scripts said on the hidden workload. `strict` reads the lab's labels only."""
    _require_source(work, str(result.script))
    outputs = work.on_hidden.outputs(result)
    if work.strict:
        outputs = [output for output in outputs if output.values]
    own = work.on_hidden.runs.get(str(result.script))
    shell = work.on_hidden.runs.get(SHELL_SCRIPT)
    if not any(output.values or output.script == result.script for output in outputs):
        for run in (own, shell):
            if run and run.failed:
                raise work.crash(run)
    if not outputs:
        form = " ".join(f"{key}=<number>" for key in result.fields)
        raise Failed(
            f"{result.script} ran, but gave no result under the lab's labels. It should write "
            f"{result.name} or print {form}",
            evidence=Evidence.REPLAYED,
        )
    return outputs if work.strict else work.hidden_outputs(result)


def wrong_on_hidden(
    work: BatchingWork, result: ResultFile, mistake: Mistake | None, otherwise: str
) -> Failed:
    output = work.on_hidden.outputs(result)[0]
    said = shown(output.values) if output.values else "no number that fits"
    again = work.rerun(output)
    if mistake is None and again and _same(output, again):
        mistake = Mistake.CONSTANTS
    problem = (
        "gives the same result whatever its input"
        if mistake is Mistake.CONSTANTS
        else "is wrong on a hidden workload"
    )
    if work.strict and not mistake:
        otherwise += " The strict rubric accepts the handout's reference model only."
    if not output.values and not mistake:
        otherwise += f" To be sure that the result is seen, write {result.name}."
    return failure(
        f"{result.script} {problem}: it gave {said}.",
        mistake,
        otherwise,
        evidence=Evidence.REPLAYED,
    )


def proof_for_file(work: BatchingWork, result: ResultFile, prover: Prover, step: int) -> Proof:
    """A file earns nothing if its script ignores the input, and waits if the script is broken."""
    try:
        return work.once(prover)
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


def cause_in_script(work: BatchingWork, result: ResultFile, prover: Prover) -> Mistake | None:
    """Why a file is wrong, as far as its script shows."""
    try:
        again = work.rerun(work.once(prover).output)
    except Failed as stop:
        return Mistake(stop.mistake) if stop.mistake in set(Mistake) else None
    except InputError:
        return None
    values = work.handed_in(result).items()
    reproduced = not again or all(again.gives(k, n, work.tolerance) for k, n in values)
    return None if reproduced else Mistake.OTHER_VARIANT


def rerun_or_fail(work: BatchingWork, proof: Proof) -> Output:
    if again := work.rerun(proof.output):
        return again
    run = work.on_visible().runs.get(proof.output.script)
    cause = work.crash(run) if run and run.failed else "it gave no result."
    raise Failed(
        f"{proof.output.result.name} could not be reproduced on your own workload: {cause}",
        "script-failed",
        evidence=Evidence.REPLAYED,
    )


def differs(work: BatchingWork, again: Output, keys: list[str]) -> Failed:
    """The file is not what its script gives on the same workload."""
    result = again.result
    gave = shown(again.values, keys) if again.values else "no such number"
    stop = failure(
        f"{result.name}: {shown(work.handed_in(result), keys)} is not what {again.script} "
        f"gives on this workload ({gave}).",
        Mistake.OTHER_VARIANT,
        evidence=Evidence.REPLAYED,
    )
    if work.may_take_options:
        stop.args = (f"{stop} If you ran it with options, put that command in {SHELL_SCRIPT}.",)
    return stop


def _same(first: Output, second: Output) -> bool:
    if first.values:
        return first.values == second.values
    return first.numbers == second.numbers


def _require_source(work: BatchingWork, script: str) -> None:
    text = decode(work.folder.read(script, limit=None), script)
    if all(line.lstrip().startswith("#") for line in text.splitlines() if line.strip()):
        raise InputError(script, "the file holds only comments.")
