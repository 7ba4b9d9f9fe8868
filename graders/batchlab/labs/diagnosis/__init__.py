"""The cases, questions and diagnoses behind checks/test_diagnosis.py."""

from pathlib import Path

from batchlab.kit import Files, InterviewLab, Work
from batchlab.labs.diagnosis import evidence, questions, variants
from batchlab_reference.solutions.diagnosis import model
from batchlab_reference.solutions.diagnosis.model import DiagnosisCase

RESULTS = "results/"


class Diagnosis(InterviewLab[DiagnosisCase]):
    name = "diagnosis"
    title = "A slow server, and no launch script"
    script = Path(model.__file__).parent / "scripts" / "diagnose.py"
    needs_a_server = True

    parse_case = staticmethod(DiagnosisCase.of)
    draw = staticmethod(variants.draw)
    attachments = staticmethod(evidence.files)
    evidence = staticmethod(evidence.page)
    questions = staticmethod(questions.questions)

    def workload_warnings(self, workload: bytes, /) -> list[str]:
        return list(variants.flaws(self.parse(workload)))

    def measure(self, case: DiagnosisCase) -> Files:
        # It imports aiohttp, which a check has no time for.
        from batchlab_reference.solutions.diagnosis.rehearsal import rehearse

        return {f"{RESULTS}measurements.csv": "\n".join([*rehearse(case)[1], ""]).encode()}

    def notes(self, work: Work[DiagnosisCase]) -> list[str]:
        has_results = any(path.lower().startswith(RESULTS) for path in work.files)
        missing = f"There are no raw results in {RESULTS}. They are for a person, and not scored."
        return super().notes(work) + [missing] * (not has_results)
