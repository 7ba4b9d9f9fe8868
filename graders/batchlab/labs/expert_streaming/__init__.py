"""The `expert-streaming` lab: why the GPU is not busy."""

from pathlib import Path

from batchlab.core.storage import FIXTURES
from batchlab.labs.expert_streaming import build, evidence, follow_ups, measure, reading, variants
from batchlab.measurements import probes
from batchlab.steps.design import Asks, Design
from batchlab.steps.lab import interview_lab
from batchlab_reference.solutions.expert_streaming import model

LAB = interview_lab(
    Design(
        name="expert-streaming",
        title="Why the GPU is not busy",
        folder=FIXTURES / "expert-streaming",
        case=model.StreamingCase.of,
        draw=variants.draw,
        evidence=evidence.page,
        attachments=evidence.files,
        questions=lambda case: [*reading.questions(case), *follow_ups.QUESTIONS],
        script=Path(model.__file__).parent / "scripts" / "cache.py",
        commands=lambda _: [probes.command(measure.SECTION)],
        measure=lambda _: probes.recording(),
        steps=(
            Asks("Speed, and the largest cost", ("tokens_per_s", "largest_cost")),
            Asks("Who serves the look-ups", ("vram_share", "host_share", "disk_share")),
            Asks("The CPU lane's effect", ("lane_effect_1", "lane_effect_2")),
            Asks("Broken output", ("broken_runs",)),
            Asks("The link's ceiling", ("link_ceiling",)),
            Asks("Which card should stream", ("streaming_card",)),
            build.TIERS,
            build.LANE,
            measure.DATA,
            measure.CLAIMS,
            Asks("Is full utilisation the aim", ("utilisation",)),
            Asks("Wrong output, or speed", ("output_first",)),
            Asks("Drift against a fault", ("drift",)),
            Asks("The profile's parts", ("profile_parts",)),
            Asks("The cause of the loops", ("loop_cause",)),
            Asks("The run that changed everything", ("many_changes",)),
        ),
    )
)
