"""What every result file is held to."""

from collections.abc import Iterable

from batchlab.kit import Failed, Rule, Values
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import ResultFile
from batchlab.labs.batching.work import BatchingWork


def readable(result: ResultFile) -> Rule[BatchingWork]:
    def check(work: BatchingWork) -> None:
        work.handed_in(result)

    return Rule(f"{result.name} is readable", check)


def shown(values: Values, keys: Iterable[str] = ()) -> str:
    return ", ".join(f"{key}={values[key]}" for key in keys or values)


def reference(work: BatchingWork, result: ResultFile, keys: Iterable[str] = ()) -> str:
    expected = result.expected(work.visible)
    listed = ", ".join(f"{key}={expected[key]:.7g}" for key in keys or expected)
    return f"{listed} in the reference model"


def misfit(
    work: BatchingWork,
    result: ResultFile,
    keys: list[str],
    mistake: Mistake | None,
    otherwise: str,
    problem: str = "does not fit the workload",
) -> Failed:
    found = shown(work.handed_in(result), keys)
    expected = reference(work, result, keys)
    return failure(f"{result.name}: {found} {problem}.", mistake, otherwise, expected=expected)


def hold_to_reference(work: BatchingWork, result: ResultFile) -> None:
    """Under `strict`, after the mistakes that both rubrics name have been looked for."""
    if not work.strict:
        return
    if wrong := result.wrong_keys(work.handed_in(result), work.visible, work.tolerance):
        raise misfit(
            work,
            result,
            wrong[:2],
            None,
            "The strict rubric accepts no other: see the reference model in the handout.",
            "is not what the reference model gives on this workload",
        )
