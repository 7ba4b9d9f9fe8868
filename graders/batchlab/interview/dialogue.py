"""Asking in the terminal. Nothing about an answer is shown until one has been given."""

import shutil
from collections.abc import Sequence

import typer

from batchlab.core.text import printable
from batchlab.interview.part import Part
from batchlab.interview.progress import Progress
from batchlab.kit.choices import Choice
from batchlab.kit.questions import Question, Unreadable
from batchlab.kit.variant import wording, wrapped

_LONGEST_ANSWER = 400


class Stopped(Exception):
    pass


def conduct(parts: Sequence[Part], progress: Progress) -> bool:
    """Asks what is left, and returns whether it got to the end."""
    total = sum(len(part.questions) for part in parts)
    waiting = [
        (part, question)
        for part in parts
        for question in part.questions
        if not _is_answered(part, question, progress)
    ]
    if waiting:
        say("Type an answer, or: `case` to see the evidence again, `skip` to pass, `quit` to stop.")
    shown = None
    try:
        for number, (part, question) in enumerate(waiting, start=total - len(waiting) + 1):
            if part is not shown:
                typer.secho(f"\n{part.variant.lab.title}", bold=True, underline=True)
                print(f"\n{part.variant.evidence}", end="")
                shown = part
            typer.secho(f"\n{number} of {total}: {question.topic}, {question.level}", bold=True)
            typed = _ask(part, question)
            progress.record(part.variant, question.name, typed)
            _explain(part, question, typed)
    except (Stopped, EOFError, KeyboardInterrupt):
        print()
        return False
    return True


def say(*paragraphs: str) -> None:
    width = min(max(shutil.get_terminal_size().columns - 1, 40), 100)
    for paragraph in filter(None, paragraphs):
        print(*wrapped(printable(paragraph), width), sep="\n")


def right_answer(question: Question) -> str:
    key = question.key
    return f"{key.answer}) {key.options[key.right].text}" if isinstance(key, Choice) else key.answer


def _is_answered(part: Part, question: Question, progress: Progress) -> bool:
    """Not if the saved answer is the text of an option that has since been reworded."""
    answers = progress.answers(part.variant)
    try:
        part.miss(question, answers.get(question.name))
    except Unreadable:
        return False
    return question.name in answers


def _ask(part: Part, question: Question) -> str | None:
    while True:
        say(*question.aside.splitlines(), *wording(question.text, question.key))
        say(f"Give {question.key.form}.")
        while (typed := _typed()).lower() != "case":
            if typed.lower() in ("quit", "exit", "stop"):
                raise Stopped
            if typed.lower() in ("skip", "pass"):
                return None
            try:
                part.miss(question, typed)
            except Unreadable as cause:
                say(f"That answer {cause}")
            else:
                return typed
        print(f"\n{part.variant.evidence}")


def _typed() -> str:
    while not (typed := " ".join(input("> ").split())):
        pass
    return printable(typed[:_LONGEST_ANSWER])


def _explain(part: Part, question: Question, typed: str | None) -> None:
    if miss := part.miss(question, typed):
        typer.secho("Passed over." if typed is None else "Not right.", fg="red")
        say(miss.why, f"The answer: {right_answer(question)}")
    else:
        typer.secho("Right.", fg="green")
    say(question.explanation, question.caveat)
