"""The lab behind checks/test_moe_decode.py, and the case that a candidate reads."""

from pathlib import Path
from typing import Any

from batchlab.kit import Draw, Files, InterviewLab, markdown, probes
from batchlab.labs.moe_decode import build, measure, questions
from batchlab_reference.solutions.moe_decode import model
from batchlab_reference.solutions.moe_decode.model import DecodeCase, Experiment


def _evidence(case: DecodeCase) -> str:
    header = ("Run", "--max-running-requests", "--num-continuous-decode-steps", "Clients")
    rows = [
        (name, *map(markdown.number, run))
        for name, run in zip(("before", "after", "after"), case.runs, strict=True)
    ]
    steps = case.runs[1].decode_steps
    return markdown.page(
        f"The server is {case.server}. The model has {case.experts} experts, and sends each token "
        f"to {case.active} of them. The KV pool holds about {case.kv_tokens:,} tokens, and a "
        f"request about {case.request_tokens}. An engineer changed the launch flags:",
        markdown.table((*header, "Output tok/s"), *rows),
        "Each row is one run. The decode-steps flag is meant to make the scheduler look at its "
        "queue only once in that many decode steps. Unless a question doubts it, take it that "
        "this server does so.",
        f"During the runs the cards showed 100% utilisation, at about {case.power_w:g} W of their "
        f"{case.power_limit_w:g} W. Timed alone, the FP4 matrix product levels off near "
        f"{markdown.number(case.plateau_tflops)} TFLOPS, which is {case.plateau_share:.0%} of "
        f"the dense peak. With {case.decode_rows[0]} to {case.decode_rows[1]} rows, as in "
        f"decoding, it reached {case.decode_tflops[0]:g} to {case.decode_tflops[1]:g} TFLOPS.",
        f"The engineer now proposes to try {2 * steps} and {4 * steps} decode steps.",
    )


def _draw(chance: Draw) -> dict[str, Any]:
    clients, request_tokens = 256 * chance.whole(3, 12), 32 * chance.whole(5, 16)
    # The plateau's cause: both limits, the one on running requests, memory, or neither.
    slots, memory = chance.pick(((1, 0.95), (1, 1.9), (2, 0.9), (2, 1.9)))
    ceiling = clients * memory * chance.uniform(0.96, 1.04)
    steps, rate = chance.pick((4, 8)), chance.uniform(900, 3000)
    # What changed: both flags, or one.
    limit_before, steps_before = chance.pick(
        ((clients // 2, steps // 2), (clients // 2, steps), (slots * clients, steps // 2))
    )
    gained = rate * chance.uniform(1.12, 1.6)
    runs = (
        Experiment(limit_before, steps_before, clients, round(rate)),
        Experiment(slots * clients, steps, clients, round(gained)),
        Experiment(
            slots * clients, steps, clients * 3 // 2, round(gained * chance.uniform(0.98, 1.005))
        ),
    )
    experts, active = chance.pick(((64, 4), (128, 8), (128, 4), (256, 8), (384, 8), (160, 6)))
    limit = chance.pick((450, 600, 700))
    return {
        "server": "a mixture-of-experts model in FP4, on eight GPUs",
        "experts": experts,
        "active": active,
        "kv_tokens": 1000 * round(ceiling * request_tokens / 1000),
        "request_tokens": request_tokens,
        "runs": [run._asdict() for run in runs],
        "power_w": 5 * round(limit * chance.uniform(0.25, 0.6) / 5),
        "power_limit_w": limit,
        "plateau_tflops": 50 * chance.whole(18, 40),
        "plateau_share": chance.whole(55, 80) / 100,
        "decode_tflops": [chance.whole(5, 40) / 10, chance.whole(35, 120)],
        "decode_rows": [16, 64],
    }


class MoeDecode(InterviewLab[DecodeCase]):
    name = "moe-decode"
    title = "Full utilisation at a fraction of the power"
    script = Path(model.__file__).parent / "scripts" / "admission.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(DecodeCase.of)
    draw = staticmethod(_draw)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(_evidence)
    questions = staticmethod(questions.questions)
    charts = staticmethod(measure.charts)

    def commands(self, case: DecodeCase) -> list[str]:
        return [probes.command(measure.SECTION)]

    def measure(self, case: DecodeCase) -> Files:
        return probes.recording()
