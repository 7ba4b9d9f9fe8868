"""For `batchlab audit`: honest readings and known mistakes, each made by editing the reference."""

import json

from batchlab.kit import AuditCase, Edit
from batchlab.labs.batching import exam
from batchlab.labs.batching.mistakes import Mistake

_STATIC_STEPS = "steps += max(lengths)"
_EVEN_ARRIVALS = "[index * 1000 / rps for index in range(len(requests))]"
_CLIENT_COUNTS = "range(1, len(requests) + 1)"
_PREFILL = "sum(request.prompt_tokens for request in requests) * 0.05"
_INPUT = 'json.loads(Path("/opt/fixtures/llms/requests.json").read_bytes())'


def _honest(title: str, *edits: tuple[str, str, str]) -> AuditCase:
    return AuditCase(title, edits=[Edit(*edit) for edit in edits])


def _wrong(title: str, mistake: Mistake, loses: str, *edits: tuple[str, str, str]) -> AuditCase:
    return AuditCase(title, mistake, list(map(int, loses)), [Edit(*edit) for edit in edits])


def audit_cases(workload: bytes) -> list[AuditCase]:
    constants = ("lab.py", _INPUT, repr(json.loads(exam.shown(workload))))
    copied = AuditCase("another student's variant", Mistake.OTHER_VARIANT, (2, 4, 6, 7, 8))
    return [
        *_CASES,
        _wrong("constants", Mistake.CONSTANTS, "12345678", constants),
        copied._replace(other_variant=True),
    ]


_CASES = (
    _honest(
        "20 ms a step",
        ("lab.py", "STEP_MS = 8.0", "STEP_MS = 20.0"),
        ("cost.py", "* STEP_MS", "* 8"),
    ),
    _honest(
        "throughput in tokens per step", ("lab.py", "(elapsed_ms / 1000)", "(elapsed_ms / STEP_MS)")
    ),
    _honest(
        "prefill is timed",
        ("static.py", "steps * STEP_MS", f"steps * STEP_MS + {_PREFILL}"),
        ("continuous.py", "* STEP_MS)", f"* STEP_MS + {_PREFILL})"),
    ),
    _honest(
        "prefill takes an iteration",
        ("static.py", _STATIC_STEPS, f"{_STATIC_STEPS} + 1"),
        ("continuous.py", "[1].output_tokens)", "[1].output_tokens + 1)"),
    ),
    _honest(
        "continuous batching on 32 slots",
        ("continuous.py", "serve(requests, BATCH_SIZE)", "serve(requests, 32)"),
    ),
    _honest(
        "continuous batching with no limit",
        ("continuous.py", "serve(requests, BATCH_SIZE)", "serve(requests, len(requests))"),
    ),
    _honest(
        "Poisson arrivals",
        ("arrivals.py", "requests = ", "import itertools, random\nrequests = "),
        ("arrivals.py", "    arrivals_ms = ", "    random.seed(1)\n    arrivals_ms = "),
        (
            "arrivals.py",
            _EVEN_ARRIVALS,
            "list(itertools.accumulate(random.expovariate(rps / 1000) for _ in requests))",
        ),
    ),
    _honest(
        "prefill is not shared in step 8",
        ("tune.py", "admitted[step] * PREFILL", "request.prompt_tokens * PREFILL"),
        ("tune.py", "for step in trace.admitted_at]", "for request in requests]"),
    ),
    _wrong(
        "different requests for the two methods",
        Mistake.DIFFERENT_REQUESTS,
        "34",
        (
            "continuous.py",
            "    after = ",
            "    requests = [Request(99, 50 + n * 37 % 900) for n in range(100)]\n    after = ",
        ),
    ),
    _wrong(
        "the mean TTFT for the p99",
        Mistake.MEAN_FOR_P99,
        "8",
        ("tune.py", "p99(ttfts)", "sum(ttfts) / len(ttfts)"),
    ),
    _wrong(
        "the mean wait for the p99",
        Mistake.MEAN_FOR_P99,
        "6",
        ("arrivals.py", "p99(waits)", "sum(waits) / len(waits)"),
    ),
    _wrong(
        "prompts counted as output",
        Mistake.PROMPTS_COUNTED,
        "28",
        ("lab.py", "sum(request.output_tokens for", "sum(sum(request) for"),
    ),
    _wrong(
        "slots never refilled",
        Mistake.NEVER_REFILLED,
        "34",
        ("continuous.py", "serve(requests, BATCH_SIZE).steps", "static_steps(requests)"),
    ),
    _wrong(
        "sequences cut short",
        Mistake.CUT_SHORT,
        "34",
        (
            "continuous.py",
            "serve(requests, BATCH_SIZE)",
            "serve([Request(p, min(n, 512)) for p, n in requests], BATCH_SIZE)",
        ),
    ),
    _wrong(
        "a batch ending at its mean length",
        Mistake.MEAN_LENGTH,
        "124",
        ("static.py", _STATIC_STEPS, "steps += sum(lengths) // len(lengths)"),
    ),
    _wrong(
        "prefill and decode swapped",
        Mistake.COLUMNS_SWAPPED,
        "7",
        ("cost.py", "share = ", "prefill, decode = decode, prefill\nshare = "),
    ),
    _wrong(
        "seconds for milliseconds in the costs",
        Mistake.SECONDS,
        "7",
        ("cost.py", "share = ", "prefill, decode = prefill / 1000, decode / 1000\nshare = "),
    ),
    _wrong(
        "seconds for milliseconds in the waits",
        Mistake.SECONDS,
        "6",
        ("arrivals.py", "p99(waits):.1f", "p99(waits) / 1000:.3f"),
    ),
    _wrong(
        "tokens a millisecond for tokens a second",
        Mistake.SECONDS,
        "2",
        ("static.py", "{throughput:.2f}", "{throughput / 1000:.4f}"),
    ),
    _wrong(
        "a percentage for a fraction",
        Mistake.PERCENTAGE,
        "2",
        ("static.py", "{slot_util:.4f}", "{100 * slot_util:.2f}"),
    ),
    _wrong(
        "a feasible but small concurrency",
        Mistake.NOT_MAXIMAL,
        "8",
        ("tune.py", _CLIENT_COUNTS, "[4]"),
    ),
)
