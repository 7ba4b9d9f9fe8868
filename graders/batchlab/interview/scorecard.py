"""Right answers out of those given, by topic and level."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from batchlab.core.text import columns
from batchlab.interview.part import Part
from batchlab.interview.progress import Progress
from batchlab.kit.questions import Level, Question, Unreadable


def scorecard(parts: Sequence[Part], progress: Progress) -> Iterator[str]:
    marks = [
        (question, _is_right(part, question, answers[question.name]))
        for part in parts
        for answers in [progress.answers(part.variant)]
        for question in part.questions
        if question.name in answers
    ]

    def row(label: str, own: list[tuple[Question, bool]]) -> list[str]:
        groups = [
            [right for q, right in own if level in (None, q.level)] for level in (*Level, None)
        ]
        return [label, *(f"{sum(group)}/{len(group)}" if group else "-" for group in groups)]

    topics = sorted({question.topic for question, _ in marks})
    rows = [row(topic, [mark for mark in marks if mark[0].topic == topic]) for topic in topics]
    yield from columns([["Topic", *Level, "all"], *rows, row("All topics", marks)])


def _is_right(part: Part, question: Question, typed: str | None) -> bool:
    with suppress(Unreadable):
        return not part.miss(question, typed)
    return False
