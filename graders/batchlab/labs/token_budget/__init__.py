"""The `token-budget` lab: what does a bigger prefill chunk cost?"""

from pathlib import Path

from batchlab.core.storage import FIXTURES
from batchlab.labs.token_budget import build, evidence, measure, questions
from batchlab.steps.design import Asks, Design
from batchlab.steps.lab import interview_lab
from batchlab_reference.solutions.token_budget import model

LAB = interview_lab(
    Design(
        name="token-budget",
        title="What a bigger prefill chunk costs",
        folder=FIXTURES / "token-budget",
        case=model.BudgetCase.of,
        draw=evidence.draw,
        evidence=evidence.page,
        attachments=measure.profile,
        questions=questions.questions,
        script=Path(model.__file__).parent / "scripts" / "planner.py",
        commands=lambda case: [measure.grid(case).command()],
        measure=lambda case: measure.grid(case).files(),
        charts=measure.charts,
        steps=(
            Asks("The change in the stalls", ("itl_change",)),
            Asks("The change in the first token", ("ttft_change",)),
            Asks("What is confirmed", ("confirmed", "clock_explains")),
            Asks("The slow first token at low load", ("slow_first_token",)),
            Asks("The running streams' share of the budget", ("stream_share",)),
            build.PLAIN,
            build.THRESHOLD,
            measure.SWEEP,
            measure.VERDICTS,
            Asks("Spare compute", ("spare_compute",)),
            Asks("Which way to tune", ("tuning",)),
            Asks("One value for all loads", ("one_value",)),
            Asks("Why the difference fades", ("fading",)),
            Asks("Confirmed by chance", ("false_confirmation",)),
        ),
    )
)
