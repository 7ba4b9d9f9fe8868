"""The reference's script against a case's engine, in virtual time and without HTTP."""

from functools import partial

from batchlab_reference.server.clocks import run_in_virtual_time
from batchlab_reference.server.live import LiveEngine
from batchlab_reference.solutions.diagnosis.model import MAX_MODEL_LEN, DiagnosisCase, Server
from batchlab_reference.solutions.diagnosis.scripts.diagnose import Diagnosis, now_ms


def engine_of(server: Server) -> LiveEngine:
    return LiveEngine(server.settings, server.cost, MAX_MODEL_LEN)


def rehearse(case: DiagnosisCase) -> tuple[dict[str, str], list[str]]:
    """Its answers, and the lines of its raw results."""
    diagnosis = Diagnosis(partial(_send, engine_of(case.server)))
    answers = run_in_virtual_time(diagnosis.answers(case.chat._asdict(), case.job._asdict()))
    return answers, diagnosis.rows


async def _send(engine: LiveEngine, prompt: str, max_tokens: int, times: list[float]) -> None:
    generation = engine.submit(prompt.split(), max_tokens, now_ms())
    generation.on_token = lambda: times.append(now_ms())
    try:
        await generation.ended.wait()
    finally:
        engine.abandon(generation)
