"""A step that only a person can mark."""

from typing import Any

from batchlab.core.rules import Evidence, Finding, Rule
from batchlab.core.work import Work


def marked_by_a_person(name: str) -> Rule[Work[Any]]:
    """The file must hold some text. Then the step's points wait for `batchlab review`."""

    def check(work: Work[Any]) -> Finding:
        work.text(name)
        return Finding(Evidence.UNVERIFIED, f"Your instructor will read {name}.", withhold=True)

    return Rule(f"{name} is handed in", check)
