"""The `moe-decode` lab: 100% utilisation at a fraction of the power."""

from pathlib import Path

from batchlab.core.storage import FIXTURES
from batchlab.labs.moe_decode import build, evidence, follow_ups, measure, reading
from batchlab.measurements import probes
from batchlab.steps.design import Asks, Design
from batchlab.steps.lab import interview_lab
from batchlab_reference.solutions.moe_decode import model

LAB = interview_lab(
    Design(
        name="moe-decode",
        title="Full utilisation at a fraction of the power",
        folder=FIXTURES / "moe-decode",
        case=model.DecodeCase.of,
        draw=evidence.draw,
        evidence=evidence.page,
        questions=lambda case: [*reading.questions(case), *follow_ups.questions(case)],
        script=Path(model.__file__).parent / "scripts" / "admission.py",
        commands=lambda _: [probes.command(measure.SECTION)],
        measure=lambda _: probes.recording(),
        charts=measure.charts,
        steps=(
            Asks("Tokens an expert", ("expert_tokens_before", "expert_tokens_after")),
            Asks("The KV ceiling", ("kv_ceiling",)),
            Asks("The gain", ("gain",)),
            Asks("Power and peak", ("power_share", "peak_share_low", "peak_share_high")),
            Asks("What earned the gain", ("credit",)),
            Asks("The next experiment", ("next_experiment",)),
            build.SLOTS,
            build.KV_LIMIT,
            measure.DATA,
            measure.CURVE,
            Asks("Is more always better", ("more_steps",)),
            Asks("What late admission costs", ("late_admission",)),
            Asks("What utilisation means", ("utilisation",)),
            Asks("The plateau", ("plateau_cause",)),
            Asks("Pipeline parallelism", ("pipeline",)),
            Asks("Is the flag in effect", ("flag_in_effect",)),
        ),
    )
)
