"""What every result file is held to."""

from collections.abc import Iterable

from batchlab.core.model import Failed, Rule
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import ResultFile
from batchlab.readers.pairs import Values


def readable(result: ResultFile) -> Rule[Attempt]:
    def check(attempt: Attempt) -> None:
        attempt.handed_in(result)

    return Rule(f"{result.name} is readable", check)


def shown(values: Values, keys: Iterable[str] = ()) -> str:
    return ", ".join(f"{key}={values[key]}" for key in keys or values)


def reference(attempt: Attempt, result: ResultFile, keys: Iterable[str] = ()) -> str:
    expected = result.expected(attempt.visible)
    listed = ", ".join(f"{key}={expected[key]:.7g}" for key in keys or expected)
    return f"{listed} in the reference model"


def misfit(
    attempt: Attempt,
    result: ResultFile,
    keys: list[str],
    mistake: Mistake | None,
    otherwise: str,
    problem: str = "does not fit the workload",
) -> Failed:
    found = shown(attempt.handed_in(result), keys)
    expected = reference(attempt, result, keys)
    return failure(f"{result.name}: {found} {problem}.", mistake, otherwise, expected=expected)


def hold_to_reference(attempt: Attempt, result: ResultFile) -> None:
    """Under `strict`, after the mistakes that both rubrics name have been looked for."""
    if not attempt.strict:
        return
    if wrong := result.wrong_keys(attempt.handed_in(result), attempt.visible, attempt.tolerance):
        raise misfit(
            attempt,
            result,
            wrong[:2],
            None,
            "The strict rubric accepts no other: see the reference model in the handout.",
            "is not what the reference model gives on this workload",
        )
