"""The interviewer's sheet, in Markdown: each question, its answer, and the common wrong ones."""

from collections.abc import Iterator, Sequence

from batchlab.interview.dialogue import right_answer
from batchlab.interview.part import Part
from batchlab.kit.questions import Question
from batchlab.kit.variant import wording


def sheet(parts: Sequence[Part], student: str | None) -> Iterator[str]:
    yield f"# Interviewer's sheet{f' for {student}' if student else ''}"
    questions = iter(range(1, 1 + sum(len(part.questions) for part in parts)))
    for part in parts:
        yield from ("", f"## {part.variant.lab.title}", "", part.variant.evidence.rstrip())
        for question in part.questions:
            yield from ("", f"### {next(questions)}. {question.topic}, {question.level}", "")
            yield from _lines(part, question)


def _lines(part: Part, question: Question) -> Iterator[str]:
    if question.aside:
        yield from (*(f"> {line}  " for line in question.aside.splitlines()), "")
    text, *options = wording(question.text, question.key)
    yield from (text, "", *(f"- {option.strip()}" for option in options), *[""] * bool(options))
    yield f"**Expected:** {right_answer(question)}"
    yield from ("", f"{question.explanation} {question.caveat}".strip())
    wrong = [(typed, part.miss(question, typed)) for typed in question.key.wrong_answers()]
    if wrong:
        yield from ("", "**Common wrong answers:**", "")
        yield from (f"- {typed}: {miss.why}" for typed, miss in wrong if miss)
