"""The cases, questions and diagnoses behind checks/test_token_budget.py."""

from pathlib import Path

from batchlab.kit import Files, InterviewLab
from batchlab.labs.token_budget import build, evidence, measure, questions
from batchlab_reference.solutions.token_budget import model
from batchlab_reference.solutions.token_budget.model import BudgetCase


class TokenBudget(InterviewLab[BudgetCase]):
    name = "token-budget"
    title = "What a bigger prefill chunk costs"
    script = Path(model.__file__).parent / "scripts" / "planner.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(BudgetCase.of)
    draw = staticmethod(evidence.draw)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(evidence.page)
    attachments = staticmethod(measure.profile)
    questions = staticmethod(questions.questions)
    charts = staticmethod(measure.charts)

    def commands(self, case: BudgetCase) -> list[str]:
        return [measure.grid(case).command()]

    def measure(self, case: BudgetCase) -> Files:
        return measure.grid(case).files()
