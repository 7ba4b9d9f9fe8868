"""The `concurrency` lab: how many requests can run at once?"""

from pathlib import Path

from batchlab.core.storage import FIXTURES
from batchlab.labs.concurrency import build, evidence, follow_ups, measure, own_log, reading, steps
from batchlab.steps.design import Asks, Design
from batchlab.steps.lab import interview_lab
from batchlab_reference.solutions.concurrency import model

LAB = interview_lab(
    Design(
        name="concurrency",
        title="How many requests can run at once",
        folder=FIXTURES / "concurrency",
        case=model.ConcurrencyCase.of,
        draw=evidence.draw,
        evidence=evidence.page,
        attachments=lambda case: evidence.files(case) | own_log.sample(case) | steps.profile(case),
        questions=lambda case: [*reading.questions(case), *follow_ups.questions(case)],
        script=Path(model.__file__).parent / "scripts" / "capacity.py",
        commands=lambda case: [steps.grid(case).command(), measure.grid(case).command()],
        measure=lambda case: (
            steps.grid(case).files() | measure.grid(case).files() | own_log.sample(case)
        ),
        charts=measure.charts,
        steps=(
            Asks("The limits", ("running_limit", "kv_tokens", "queue_limit", "graph_limit")),
            Asks("Who set them", ("running_limit_from", "kv_tokens_from")),
            Asks("What binds", ("binds", "at_once")),
            Asks("Short requests and long ones", ("longest_at_full", "at_full_context")),
            Asks("The captured graph", ("graph_share", "first_eager_batch")),
            Asks("The queue", ("refused",)),
            build.ADMISSION,
            build.REFUSAL,
            own_log.STEP,
            steps.STEP,
            measure.STEP,
            Asks("The log and the script", ("best_evidence",)),
            Asks("Above the graph's largest batch", ("above_the_graph",)),
            Asks("The queue of a decode worker", ("decode_worker_queue",)),
            Asks("vLLM's maximum concurrency", ("maximum_concurrency",)),
            Asks("What clean runs show", ("clean_runs_show",)),
            Asks("The bound that they set", ("failure_bound",)),
        ),
    )
)
