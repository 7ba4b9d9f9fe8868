"""An interview in the terminal, and the interviewer's sheet for it."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import typer

from batchlab.core.storage import write_atomically
from batchlab.core.text import columns, printable
from batchlab.kit.choices import Choice
from batchlab.kit.questions import LONGEST_ANSWER, Level, Miss, Question, Unreadable
from batchlab.kit.variant import Variant, wording, wrapped
from batchlab.readers.documents import validate
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, parse_json, read_bytes

FORMAT = 1
_KIND = "interview"
_HOW = "Type an answer, or: `case` to see the evidence again, `skip` to pass, `quit` to stop."


class Item(NamedTuple):
    """A question, with what it takes to mark an answer to it."""

    variant: Variant
    question: Question
    tolerance: float

    def miss(self, typed: str | None) -> Miss | None:
        """None for a right answer. Raises `Unreadable`."""
        return Miss("") if typed is None else self.question.key.judge(typed, self.tolerance)


class Interview:
    """Answers are saved as typed, and judged whenever they are read. None marks a skip."""

    def __init__(
        self, items: Sequence[Item], path: Path, student: str | None, *, restart: bool
    ) -> None:
        self.items, self.path, self._student = items, path, student
        self._labs = _saved_labs(path)
        for variant in dict.fromkeys(item.variant for item in items):
            if restart or not (lab := self._labs.get(variant.lab.name)):
                self._labs[variant.lab.name] = {"case": variant.digest, "answers": {}}
            elif lab["case"] != variant.digest:
                raise InputError(
                    path,
                    f"its {variant.lab.name} answers are for another student's case, or one that "
                    "has since changed. Name another file with --progress, or pass --restart.",
                )

    def conduct(self) -> bool:
        """Asks what is left, and returns whether it got to the end."""
        waiting = [item for item in self.items if self._is_right(item) is None]
        if waiting:
            _say(_HOW)
        shown, total = None, len(self.items)
        try:
            for number, item in enumerate(waiting, start=total - len(waiting) + 1):
                variant, question, _ = item
                if variant is not shown:
                    typer.secho(f"\n{variant.lab.title}", bold=True, underline=True)
                    print(f"\n{variant.evidence}", end="")
                    shown = variant
                typer.secho(f"\n{number} of {total}: {question.topic}, {question.level}", bold=True)
                self._answers(item)[question.name] = typed = _answer_to(item)
                self._save()
                _explain(item, typed)
        except (EOFError, KeyboardInterrupt):
            print()
            return False
        return True

    def scorecard(self) -> list[str]:
        """Right answers out of those given, by topic and level. Empty if none was given."""
        marks = [
            (i.question, right) for i in self.items if (right := self._is_right(i)) is not None
        ]

        def row(label: str, own: list[tuple[Question, bool]]) -> list[str]:
            groups = [[r for q, r in own if level in (None, q.level)] for level in (*Level, None)]
            return [label, *(f"{sum(group)}/{len(group)}" if group else "-" for group in groups)]

        topics = sorted({question.topic for question, _ in marks})
        rows = [row(topic, [mark for mark in marks if mark[0].topic == topic]) for topic in topics]
        table = [["Topic", *Level, "all"], *rows, row("All topics", marks)]
        return list(columns(table)) if marks else []

    def _answers(self, item: Item) -> dict[str, str | None]:
        answers: dict[str, str | None] = self._labs[item.variant.lab.name]["answers"]
        return answers

    def _is_right(self, item: Item) -> bool | None:
        """None if it is still to ask, as when the answer quotes an option that was reworded."""
        with suppress(KeyError, Unreadable):
            return not item.miss(self._answers(item)[item.question.name])
        return None

    def _save(self) -> None:
        saved = {"format": FORMAT, "kind": _KIND, "student": self._student, "labs": self._labs}
        write_atomically(self.path, json.dumps(saved, indent=2).encode() + b"\n")


def sheet(items: Sequence[Item], student: str | None) -> Iterator[str]:
    """In Markdown: each question, its answer, and the common wrong ones."""
    yield f"# Interviewer's sheet{f' for {student}' if student else ''}"
    shown = None
    for number, item in enumerate(items, start=1):
        variant, question, _ = item
        if variant is not shown:
            yield from ("", f"## {variant.lab.title}", "", variant.evidence.rstrip())
            shown = variant
        yield from ("", f"### {number}. {question.topic}, {question.level}", "")
        if question.aside:
            yield from (*(f"> {line}  " for line in question.aside.splitlines()), "")
        text, *options = wording(question.text, question.key)
        yield from (text, "", *(f"- {option.strip()}" for option in options), *[""] * bool(options))
        yield f"**Expected:** {right_answer(question)}"
        yield from ("", f"{question.explanation} {question.caveat}".strip())
        if wrong := [(typed, item.miss(typed)) for typed in question.key.wrong_answers()]:
            yield from ("", "**Common wrong answers:**", "")
            yield from (f"- {typed}: {miss.why}" for typed, miss in wrong if miss)


def right_answer(question: Question) -> str:
    key = question.key
    return f"{key.answer}) {key.options[key.right].text}" if isinstance(key, Choice) else key.answer


def _saved_labs(path: Path) -> dict[str, dict[str, Any]]:
    if not os.path.lexists(path):
        return {}
    saved = parse_json(read_bytes(path, MIB), str(path))
    if not isinstance(saved, dict) or saved.get("kind") != _KIND:
        raise InputError(path, "this is no saved interview. Name another file with --progress.")
    validate(saved, "interview", str(path), {})
    return dict(saved["labs"])


def _answer_to(item: Item) -> str | None:
    """Asks until an answer can be read. `quit` ends the input, as Ctrl-D does."""
    question = item.question
    while True:
        _say(*question.aside.splitlines(), *wording(question.text, question.key))
        _say(f"Give {question.key.form}.")
        while (typed := _typed()).lower() != "case":
            if typed.lower() in ("quit", "exit", "stop"):
                raise EOFError
            if typed.lower() in ("skip", "pass"):
                return None
            try:
                item.miss(typed)
            except Unreadable as cause:
                _say(f"That answer {cause}")
            else:
                return typed
        print(f"\n{item.variant.evidence}")


def _typed() -> str:
    while not (typed := " ".join(input("> ").split())):
        pass
    return printable(typed[:LONGEST_ANSWER])


def _explain(item: Item, typed: str | None) -> None:
    if miss := item.miss(typed):
        typer.secho("Passed over." if typed is None else "Not right.", fg="red")
        _say(miss.why, f"The answer: {right_answer(item.question)}")
    else:
        typer.secho("Right.", fg="green")
    _say(item.question.explanation, item.question.caveat)


def _say(*paragraphs: str) -> None:
    width = min(max(shutil.get_terminal_size().columns - 1, 40), 100)
    for paragraph in filter(None, paragraphs):
        print(*wrapped(printable(paragraph), width), sep="\n")
