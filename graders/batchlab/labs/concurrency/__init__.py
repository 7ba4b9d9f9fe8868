"""The cases, questions and diagnoses behind checks/test_concurrency.py."""

from pathlib import Path

from batchlab.kit import Files, InterviewLab, Question
from batchlab.labs.concurrency import build, evidence, follow_ups, graphs, measure, own_log, reading
from batchlab_reference.solutions.concurrency import model
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase


class Concurrency(InterviewLab[ConcurrencyCase]):
    name = "concurrency"
    title = "How many requests can run at once"
    script = Path(model.__file__).parent / "scripts" / "capacity.py"
    data_faults = (graphs.FAULT, *measure.FAULTS)

    parse_case = staticmethod(ConcurrencyCase.of)
    draw = staticmethod(evidence.draw)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(evidence.page)
    charts = staticmethod(measure.charts)

    def attachments(self, case: ConcurrencyCase) -> Files:
        return evidence.files(case) | own_log.sample(case) | graphs.profile(case)

    def questions(self, case: ConcurrencyCase) -> list[Question]:
        return [*reading.questions(case), *follow_ups.questions(case)]

    def commands(self, case: ConcurrencyCase) -> list[str]:
        return [graphs.grid(case).command(), measure.grid(case).command()]

    def measure(self, case: ConcurrencyCase) -> Files:
        return graphs.grid(case).files() | measure.grid(case).files() | own_log.sample(case)
