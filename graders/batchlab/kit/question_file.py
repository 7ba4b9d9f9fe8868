"""A lab's questions.yaml: multiple-choice questions that need no code."""

from collections.abc import Iterator
from pathlib import Path

from batchlab.kit.choices import Choice, Option
from batchlab.kit.questions import Level, Question
from batchlab.readers.documents import read_document

NAME = "questions.yaml"


def questions_in(folder: Path, case: object) -> Iterator[Question]:
    if not (folder / NAME).exists():
        return
    for name, entry in read_document(folder / NAME, "questions")["questions"].items():
        wrong = (
            Option(one["option"], mistake, one["why"]) for mistake, one in entry["wrong"].items()
        )
        yield Question(
            name,
            entry["topic"],
            Level(entry["level"]),
            entry["text"].format(case=case),
            Choice((Option(entry["right"]), *wrong)),
            entry["explanation"],
            caveat=entry.get("caveat", ""),
        )
