"""All that a lab imports. This module is public, and the others are not."""

from importlib import import_module
from typing import TYPE_CHECKING

from batchlab.core.draw import Draw
from batchlab.core.errors import GraderError
from batchlab.core.lab import AuditCase, Chart, Edit, Example, Lab
from batchlab.core.result import Status
from batchlab.core.rules import RECOMPUTED, REPLAYED, Blocked, Evidence, Failed, Finding, Rule
from batchlab.core.script_run import SHELL_SCRIPT, ScriptRun
from batchlab.core.text import printable
from batchlab.core.work import Files, Submission, Work
from batchlab.kit import markdown
from batchlab.readers.numbers import Kind, Number, numbers_in
from batchlab.readers.pairs import Values, labelled_numbers, read_pairs
from batchlab.readers.table import read_table

if TYPE_CHECKING:
    from batchlab.kit.by_a_person import marked_by_a_person
    from batchlab.kit.calls import call
    from batchlab.kit.choices import Choice, Option, Selection, Word
    from batchlab.kit.figures import Figure, Trap
    from batchlab.kit.interview_lab import InterviewLab
    from batchlab.kit.labelled import Labelled
    from batchlab.kit.questions import Claim, Level, Miss, Question, Topic
    from batchlab.kit.scenarios import ExamRule, Scenario, Scenarios, Variation
    from batchlab.kit.units import Unit
else:

    def __getattr__(name: str) -> object:
        """The ready-made steps are slow to import, so only a lab that uses one pays for them."""
        for room in _STEPS if name in __all__ else ():
            if hasattr(module := import_module(f"batchlab.kit.{room}"), name):
                return getattr(module, name)
        raise AttributeError(f"batchlab.kit has no {name}")


_STEPS = (
    "by_a_person", "calls", "questions", "scenarios", "units", "choices", "figures", "labelled",
    "interview_lab",
)  # fmt: skip

__all__ = [
    "RECOMPUTED", "REPLAYED", "SHELL_SCRIPT", "AuditCase", "Blocked", "Chart",
    "Choice", "Claim", "Draw", "Edit", "Evidence", "ExamRule", "Example", "Failed",
    "Figure", "Files", "Finding", "GraderError", "InterviewLab", "Kind", "Lab", "Labelled", "Level",
    "Miss", "Number", "Option", "Question", "Rule", "Scenario", "Scenarios",
    "ScriptRun", "Selection", "Status", "Submission", "Topic", "Trap", "Unit", "Values",
    "Variation", "Word", "Work", "call", "labelled_numbers", "markdown",
    "marked_by_a_person", "numbers_in", "printable", "read_pairs", "read_table",
]  # fmt: skip
