"""The lab behind checks/test_expert_streaming.py, and the case that a candidate reads."""

from pathlib import Path
from typing import Any

from batchlab.kit import Draw, Files, InterviewLab, markdown, probes
from batchlab.labs.expert_streaming import build, measure, questions
from batchlab_reference.solutions.expert_streaming import model
from batchlab_reference.solutions.expert_streaming.model import Card, LoggedRun, StreamingCase

LOG = "runs.log"

_VOCABULARY = 150_000
# How many tokens a run shares with the healthy ones, as in the real logs.
_SHARED_IF_HEALTHY, _SHARED_IF_BROKEN = 10, 2

_LANES = ("off", "off", "on", "off", "off", "on", "on, no stealing", "on, no stealing")
_TOKENS = 64


def _evidence(case: StreamingCase) -> str:
    cards = [
        (c.name, f"{c.memory_gb:g} GB", f"PCIe {c.generation}.0 x{c.lanes}") for c in case.cards
    ]
    return markdown.page(
        f"pulsar runs a model that is too large for its GPUs. The model has {case.layers} layers "
        f"of {case.experts} experts, and a token uses {case.active} in each layer. Experts are "
        "streamed from disk, through a cache in host memory, to a cache in VRAM. Where a "
        f"question needs an expert's size, assume {case.expert_mb:g} MB, whatever the log's upload "
        "times suggest.",
        "A CPU lane can compute an expert that is in host memory, in place of uploading it. By "
        "default it also steals experts that are already in VRAM.",
        f"`{LOG}` has {len(case.runs)} runs of the same prompt. It was written for this lab from "
        "the figures of the case. Its token ids are made up, but they part ways and repeat as "
        "those runs' did.",
        markdown.table(("Run", "CPU lane"), *((n, r.lane) for n, r in enumerate(case.runs, 1))),
        case.remarks,
        markdown.table(("Card", "Memory", "Slot"), *cards),
    )


def _files(case: StreamingCase) -> Files:
    lines = ["# Written for this lab from the figures of the case. It is not a recording."]
    for number, run in enumerate(case.runs, start=1):
        lines += ["", f"# run {number}", "pulsar: loading models/example.gguf"]
        lines += [*questions.summary(case, run), f"pulsar: ids {_ids(case, number)}"]
    return {LOG: "\n".join([*lines, ""]).encode()}


def _ids(case: StreamingCase, number: int) -> list[int]:
    """Healthy runs drift apart late. A broken one leaves them early, and ends in a cycle."""
    common, own = Draw("ids", case.seed), Draw("ids", case.seed, number)
    shared = _SHARED_IF_BROKEN if number in case.broken_runs else _SHARED_IF_HEALTHY
    ids = [(common if n < shared else own).whole(1, _VOCABULARY) for n in range(case.tokens)]
    if repeats := round((1 - case.run(number).distinct) * (case.tokens - 3)):
        period = own.whole(3, 6)
        for position in range(max(case.tokens - repeats - 3, period), case.tokens):
            ids[position] = ids[position - period]
    return ids


def _draw(chance: Draw) -> dict[str, Any]:
    seconds = [chance.uniform(14, 32) for _ in _LANES]
    for without, with_lane in ((3, 2), (4, 5)):
        change = chance.uniform(-0.45, -0.12) if chance.chance(0.7) else chance.uniform(0.12, 0.4)
        seconds[with_lane] = seconds[without] / (1 + change)
    broken = chance.shuffled([n for n, lane in enumerate(_LANES) if lane != "off"])
    distinct = dict(zip(broken[: chance.whole(1, 3)], (0.88, 0.55, 0.8), strict=False))
    runs = [_run(chance, lane, seconds[n], distinct.get(n, 1)) for n, lane in enumerate(_LANES)]

    fast, slow = chance.pick((((3, 16), (2, 4)), ((4, 8), (3, 4)), ((3, 16), (4, 4))))
    links = chance.shuffled([fast, slow])
    cards = [Card("V100", 32, *links[0]), Card("RTX 3090", 24, *links[1])]
    return {
        "layers": chance.whole(40, 90),
        "experts": chance.pick((128, 256)),
        "active": chance.pick((4, 6, 8)),
        "expert_mb": chance.whole(6, 20),
        "link_gb_per_s": chance.whole(110, 132) / 10,
        "tokens": _TOKENS,
        "cards": [card._asdict() for card in cards],
        "runs": [{k: v for k, v in run._asdict().items() if v is not None} for run in runs],
        "studied_run": chance.pick((3, 6, 7, 8)),
        "lane_pairs": [[4, 3], [5, 6]],
    }


def _run(chance: Draw, lane: str, seconds: float, distinct: float) -> LoggedRun:
    shares = chance.shuffled([0.45, 0.28, 0.17] if lane != "off" else [0.55, 0.35])
    gpu_wait, resolve, *on_cpu = (round(seconds * s * chance.uniform(0.85, 1.1), 2) for s in shares)
    return LoggedRun(
        lane,
        round(seconds, 2),
        gpu_wait,
        resolve,
        round(resolve * chance.uniform(0.05, 0.7), 2),
        chance.whole(50, 88) / 100,
        chance.whole(70, 95) / 100,
        distinct,
        on_cpu[0] if on_cpu else 0,
    )


class ExpertStreaming(InterviewLab[StreamingCase]):
    name = "expert-streaming"
    title = "Why the GPU is not busy"
    script = Path(model.__file__).parent / "scripts" / "cache.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(StreamingCase.of)
    draw = staticmethod(_draw)
    attachments = staticmethod(_files)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(_evidence)
    questions = staticmethod(questions.questions)

    def commands(self, case: StreamingCase) -> list[str]:
        return [probes.command(measure.SECTION)]

    def measure(self, case: StreamingCase) -> Files:
        return probes.recording()
