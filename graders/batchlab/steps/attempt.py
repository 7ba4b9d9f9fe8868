"""Judging the answers of one submission."""

from collections.abc import Mapping
from contextlib import suppress

from batchlab.core.folder import Folder
from batchlab.core.model import Blocked, Evidence, Failed, Finding, Status, Task
from batchlab.readers import answers
from batchlab.readers.answers import Answer, Answers
from batchlab.steps.design import Claim, Measures
from batchlab.steps.paper import Paper
from batchlab.steps.questions import Key, Miss, Unreadable, quoted
from batchlab.steps.work import C, Work
from batchlab_reference.errors import InputError

OTHER_VARIANT = "stale-or-other-variant"

_LONGEST_NOTES = 4000


class Attempt(Work[C]):
    def __init__(self, paper: Paper[C], task: Task, earlier: Mapping[int, Status]) -> None:
        self.folder = Folder(task.folder)
        super().__init__(paper.case, self.folder.contents, task.rubric.tolerances, self.folder)
        self.paper, self.task, self.earlier = paper, task, earlier

    def check_question(self, name: str) -> Finding:
        question = self.paper.questions[name]
        try:
            self._check(name, question.key)
        except Failed as failure:
            written_for = self._answers.aside(answers.CASE)
            if written_for in ("", self.paper.mark) or failure.mistake == "unanswered":
                raise
            cause = (
                f"{name} is wrong for {self.task.workload.source}. This file was started for "
                "another case: another student's, or one that has since changed."
            )
            raise Failed(f"{answers.NAME}: {cause}", OTHER_VARIANT, failure.expected) from None
        return Finding(Evidence.RECOMPUTED, question.caveat)

    def check_claim(self, claim: Claim) -> None:
        try:
            key = claim.key(self)
        except (Failed, InputError):
            for number, step in enumerate(self.paper.design.steps, start=1):
                checks_data = isinstance(step, Measures) and step.rules
                if checks_data and self.earlier.get(number, Status.PASSED) is not Status.PASSED:
                    cause = f"Your claims are judged against the data of step {number}."
                    raise Blocked(f"{cause} Mend that first.") from None
            raise
        self._check(claim.name, key)

    def notes(self) -> list[str]:
        with suppress(InputError):
            if prose := self._answers.aside(answers.NOTES):
                return [f"The candidate's notes, not scored: {prose[:_LONGEST_NOTES]}"]
        return []

    @property
    def _answers(self) -> Answers:
        return self.once(Attempt._read_answers)

    def _read_answers(self) -> Answers:
        steps = [step for step in self.paper.design.steps if isinstance(step, Measures)]
        names = [*self.paper.questions, *(claim.name for step in steps for claim in step.claims)]
        saved = self.find(answers.NAME) or self.find("answers.yml") or answers.NAME
        return Answers(self.read(saved), names)

    def _check(self, name: str, key: Key) -> None:
        given = self._answers.given(name)
        if not given:
            raise Failed(self._answers.absence(name), "unanswered", evidence=Evidence.UNVERIFIED)
        first, *others = given
        miss = self._judge(name, key, first)
        for other in others:
            if bool(self._judge(name, key, other)) != bool(miss):
                cause = f"{name} has two different answers, here and on line {first.line}."
                raise InputError(answers.NAME, f"{cause} Keep one.", other.line)
        if miss:
            cause = f"{name} is {quoted(first.text)}. {miss.why}"
            raise Failed(str(InputError(answers.NAME, cause, first.line)), miss.mistake, key.answer)

    def _judge(self, name: str, key: Key, answer: Answer) -> Miss | None:
        try:
            return key.judge(answer.text, self.tolerances["answer"])
        except Unreadable as cause:
            raise InputError(answers.NAME, f"{name} {cause}", answer.line) from None
