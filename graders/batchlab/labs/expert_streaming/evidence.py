"""The machine and the log that a candidate reads."""

from collections.abc import Iterator

from batchlab.kit import Draw, Files, markdown
from batchlab_reference.solutions.expert_streaming.model import LoggedRun, StreamingCase

LOG = "runs.log"

_VOCABULARY = 150_000
# How many tokens a run shares with the healthy ones, as in the real logs.
_SHARED_IF_HEALTHY, _SHARED_IF_BROKEN = 10, 2


def page(case: StreamingCase) -> str:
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


def files(case: StreamingCase) -> Files:
    lines = ["# Written for this lab from the figures of the case. It is not a recording."]
    for number, run in enumerate(case.runs, start=1):
        lines += ["", f"# run {number}", *_run_lines(case, run, _ids(case, number))]
    return {LOG: "\n".join([*lines, ""]).encode()}


def summary(case: StreamingCase, run: LoggedRun) -> list[str]:
    """The two lines of the log that hold a run's figures."""
    lane = "" if run.cpu_lane is None else f", cpu-lane {run.cpu_lane:.2f}s"
    return [
        f"pulsar: profile: gpu-wait {run.gpu_wait:.2f}s, resolve {run.resolve:.2f}s "
        f"(h2d {run.h2d:.2f}s, disk/host {run.resolve - run.h2d:.2f}s){lane}",
        f"pulsar: {case.tokens} tokens in {run.seconds:.2f}s "
        f"({case.tokens / run.seconds:.2f} tok/s), vram cache {run.vram_hits:.0%} hits, "
        f"host cache {run.host_hits:.0%} of remainder",
    ]


def _run_lines(case: StreamingCase, run: LoggedRun, ids: list[int]) -> Iterator[str]:
    yield "pulsar: loading models/example.gguf"
    yield from summary(case, run)
    yield f"pulsar: ids {ids}"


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
