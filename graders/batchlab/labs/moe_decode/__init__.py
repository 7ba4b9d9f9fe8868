"""The cases, questions and diagnoses behind checks/test_moe_decode.py."""

from pathlib import Path

from batchlab.kit import Files, InterviewLab, Question
from batchlab.kit.measurements import probes
from batchlab.labs.moe_decode import build, evidence, follow_ups, measure, reading
from batchlab_reference.solutions.moe_decode import model
from batchlab_reference.solutions.moe_decode.model import DecodeCase


class MoeDecode(InterviewLab[DecodeCase]):
    name = "moe-decode"
    title = "Full utilisation at a fraction of the power"
    script = Path(model.__file__).parent / "scripts" / "admission.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(DecodeCase.of)
    draw = staticmethod(evidence.draw)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(evidence.page)
    charts = staticmethod(measure.charts)

    def questions(self, case: DecodeCase) -> list[Question]:
        return [*reading.questions(case), *follow_ups.questions(case)]

    def commands(self, case: DecodeCase) -> list[str]:
        return [probes.command(measure.SECTION)]

    def measure(self, case: DecodeCase) -> Files:
        return probes.recording()
