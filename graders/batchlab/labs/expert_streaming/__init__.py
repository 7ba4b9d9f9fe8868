"""The cases, questions and diagnoses behind checks/test_expert_streaming.py."""

from pathlib import Path

from batchlab.kit import Files, InterviewLab
from batchlab.kit.measurements import probes
from batchlab.labs.expert_streaming import build, evidence, measure, reading, variants
from batchlab_reference.solutions.expert_streaming import model
from batchlab_reference.solutions.expert_streaming.model import StreamingCase


class ExpertStreaming(InterviewLab[StreamingCase]):
    name = "expert-streaming"
    title = "Why the GPU is not busy"
    script = Path(model.__file__).parent / "scripts" / "cache.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(StreamingCase.of)
    draw = staticmethod(variants.draw)
    attachments = staticmethod(evidence.files)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(evidence.page)
    questions = staticmethod(reading.questions)

    def commands(self, case: StreamingCase) -> list[str]:
        return [probes.command(measure.SECTION)]

    def measure(self, case: StreamingCase) -> Files:
        return probes.recording()
