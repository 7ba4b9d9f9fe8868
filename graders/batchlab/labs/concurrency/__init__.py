"""The lab behind checks/test_concurrency.py, and the case that a candidate reads."""

from pathlib import Path
from typing import Any

from batchlab.kit import Draw, Files, InterviewLab, markdown
from batchlab.labs.concurrency import build, measure, own_log, questions
from batchlab_reference.solutions.concurrency import model
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase

SCRIPT, LOG = "launch.sh", "server.log"

_NOTICE = "# Written for this lab from the figures of the case. It is not a recording."


def _evidence(case: ConcurrencyCase) -> str:
    return markdown.page(
        "An SGLang worker does the decoding for a service whose prefill runs on another "
        f"worker. You are asked how many requests it can run at once. This is its `{SCRIPT}`:",
        f"```sh\n{_script(case)}```",
        f"Its `{LOG}` begins like this, and goes on with one line for each decode batch:",
        "```\n" + "\n".join(_log(case)[:4]) + "\n```",
        "Both files were written for this lab, from the figures of the case.",
    )


def _files(case: ConcurrencyCase) -> Files:
    log = "\n".join([_NOTICE, *_log(case), ""])
    return {SCRIPT: f"{_NOTICE}\n{_script(case)}".encode(), LOG: log.encode()}


def _draw(chance: Draw) -> dict[str, Any]:
    running, queue = 16 * chance.whole(6, 32), 8 * chance.whole(2, 16)
    kv_tokens = 64 * chance.whole(9_000, 60_000)
    fits_a_slot = kv_tokens / running
    factor = chance.uniform(1.3, 5) if chance.chance() else chance.uniform(0.2, 0.8)
    return {
        "running_limit": running,
        "running_limit_from": chance.pick(("script", "server")),
        "kv_tokens": kv_tokens,
        "kv_tokens_from": chance.pick(("script", "server")),
        "context_tokens": chance.pick((262_144, 524_288)),
        "queue_limit": queue,
        "graph_limit": chance.pick((16, 24, 32, 40, 48)),
        "memory_fraction": chance.whole(78, 92) / 100,
        "graph_batches": chance.whole(150, 480),
        "eager_batches": chance.whole(25, 160),
        "request_tokens": 100 * round(fits_a_slot * factor / 100),
        "burst": running + queue + chance.whole(5, 150),
        "clean_runs": chance.whole(30, 200),
    }


def _asked_for(case: ConcurrencyCase) -> dict[str, object]:
    return {
        "context_length": case.context_tokens,
        "mem_fraction_static": case.memory_fraction,
        "max_running_requests": case.running_limit if case.running_limit_from == "script" else None,
        "max_queued_requests": case.queue_limit,
        "max_total_tokens": case.kv_tokens if case.kv_tokens_from == "script" else None,
        "cuda_graph_max_bs": case.graph_limit,
    }


def _script(case: ConcurrencyCase) -> str:
    flags = [f"--{k.replace('_', '-')} {value}" for k, value in _asked_for(case).items() if value]
    command = 'python -m sglang.launch_server --model-path "$MODEL"'
    return " \\\n  ".join([command, "--disaggregation-mode decode", *flags]) + "\n"


def _log(case: ConcurrencyCase) -> list[str]:
    asked = ", ".join(f"{name}={value}" for name, value in _asked_for(case).items())
    lines = [
        f"server_args=ServerArgs(disaggregation_mode='decode', {asked})",
        f"max_total_num_tokens={case.kv_tokens}, chunked_prefill_size=8192, "
        f"max_prefill_tokens=16384, max_running_requests={case.running_limit}, "
        f"context_len={case.context_tokens}",
    ]
    lines += (
        f"Decode batch, #running-req: {size}, #token: {tokens}, "
        f"cuda graph: {size <= case.graph_limit}, #queue-req: 0"
        for size, tokens in questions.batches(case)
    )
    return [
        f"[{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}] {line}" for n, line in enumerate(lines)
    ]


class Concurrency(InterviewLab[ConcurrencyCase]):
    name = "concurrency"
    title = "How many requests can run at once"
    script = Path(model.__file__).parent / "scripts" / "capacity.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(ConcurrencyCase.of)
    draw = staticmethod(_draw)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(_evidence)
    questions = staticmethod(questions.questions)
    charts = staticmethod(measure.charts)

    def attachments(self, case: ConcurrencyCase) -> Files:
        return _files(case) | own_log.sample(case) | measure.steps_grid(case).profile()

    def commands(self, case: ConcurrencyCase) -> list[str]:
        return [measure.steps_grid(case).command(), measure.sweep_grid(case).command()]

    def measure(self, case: ConcurrencyCase) -> Files:
        return (
            measure.steps_grid(case).files()
            | measure.sweep_grid(case).files()
            | own_log.sample(case)
        )
