"""All that an instructor's own lab imports. This module is public, and the others are not."""

from batchlab.casebook.choices import Choice, Option, Word
from batchlab.casebook.design import Asks, Builds, Claim, Design, Measures, Variation
from batchlab.casebook.draw import Draw
from batchlab.casebook.figures import Figure, Trap
from batchlab.casebook.lab import interview_lab
from batchlab.casebook.questions import Level, Miss, Question
from batchlab.casebook.units import Unit
from batchlab.model import Failed, Rule

__all__ = [
    "Asks",
    "Builds",
    "Choice",
    "Claim",
    "Design",
    "Draw",
    "Failed",
    "Figure",
    "Level",
    "Measures",
    "Miss",
    "Option",
    "Question",
    "Rule",
    "Trap",
    "Unit",
    "Variation",
    "Word",
    "interview_lab",
]
