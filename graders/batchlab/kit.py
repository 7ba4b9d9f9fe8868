"""All that an instructor's own lab imports. This module is public, and the others are not."""

from batchlab.core.draw import Draw
from batchlab.core.model import Failed, Rule
from batchlab.steps.choices import Choice, Option, Word
from batchlab.steps.design import Asks, Builds, Claim, Design, Measures, Variation
from batchlab.steps.figures import Figure, Trap
from batchlab.steps.lab import interview_lab
from batchlab.steps.questions import Level, Miss, Question
from batchlab.steps.units import Unit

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
