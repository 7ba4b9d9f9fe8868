"""Fit the simulator to a real run, and show its error."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli import _lists as options
from batchlab.cli._engine import (
    EngineOptions,
    engine_options,
    settings_line,
)
from batchlab.cli._lists import amount
from batchlab.cli._options import option
from batchlab.cli._tables import figure
from batchlab.core.storage import check_outputs, write_atomically
from batchlab.core.text import columns
from batchlab_reference.errors import InputError
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.traces import read_trace, read_workload
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import NeverFits, simulate
from batchlab_reference.simulator.metrics import Latency, Metrics

_FITTED = ("step_ms", "prefill_ms_per_token", "decode_ms_per_request", "context_ms_per_token")


@engine_options(gpu="a100", without=["graph_max_tokens"])
def command(
    engine: EngineOptions,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="This is a real run's record.")],
    out: Annotated[Path, option("PROFILE.yaml", "Write the profile here.")],
    until: Annotated[float | None, amount("SECONDS", "Use only the run's first seconds.")] = None,
    prefixes: Annotated[Path | None, option("TRACE", "Take the prefix ids from here.")] = None,
    force: options.Force = False,
) -> None:
    from batchlab_reference.simulator.calibration import CannotFit, fit  # It imports SciPy.

    settings = engine.settings()
    check_outputs([(out, is_unedited)], force=force, inputs=(run, prefixes))
    source = Source.open(run)
    trace = read_trace(source, servable=True)
    if not trace or not (real := trace.timings):
        raise source.error(
            "this is no record of a run. Each request needs input_toks, output_toks, queued_ts, "
            "first_token_ts and last_token_ts, or the columns that `simulate` writes."
        )
    ids = trace.prefixes
    if prefixes:
        other = read_workload(Source.open(prefixes))
        if other.requests != trace.requests or not (ids := other.prefixes):
            cause = f"this must hold the requests of {run}, in order"
            raise InputError(prefixes, f"{cause}, with hash_ids or input_tok_ids.")

    # vLLM stamps queued_ts as it plans a step, so its TTFT leaves out the wait for that moment.
    from_queue = trace.tool == "vLLM run"
    try:
        cost = fit(real, settings, ids, until or math.inf, from_queue)
        outcome = simulate(real.requests, real.arrival_ms, settings, cost, ids)
    except NeverFits as error:
        raise source.error(f"{error} Raise --kv-tokens.") from None
    except CannotFit as error:
        raise source.error(str(error)) from None

    part = f"the first {until:g} s" if until else "the whole"
    profile = _profile(cost, f"A fit to {part} of a run, in milliseconds.")
    write_atomically(out, profile)
    print(f"Fitted to {part} of {run}, and saved in {out}:\n")
    print(*(line for line in profile.decode().splitlines() if "_ms" in line), sep="\n")
    print("\nThe whole run, simulated from its arrivals and lengths.")
    print(settings_line(settings, without=["graph_max_tokens"]), end="\n\n")
    starts = outcome.queued_ms if from_queue else outcome.arrival_ms
    simulated = outcome.timings._replace(arrival_ms=starts)
    print(*_comparison(real.metrics(), simulated.metrics()), sep="\n")
    allowed = settings.max_num_seqs * settings.data_parallel_size
    if (most := real.most_decoding()) > allowed:
        print(
            f"Warning: the run has {most:,} requests decoding at once, and these options allow "
            f"{allowed:,}.\n  Give the server's own --max-num-seqs and --data-parallel-size."
        )
    if outcome.preemptions:
        print(
            "Warning: the KV cache fills, so its size hardly varies, and the run may not tell\n"
            "  step_ms from context_ms_per_token. For other loads, fit a lighter run."
        )
    if outcome.preemptions and settings.prefix_caching and not ids:
        print(
            "Warning: prompts that begin alike share KV blocks, which decides who waits.\n"
            "  If these do, give --prefixes."
        )


def _comparison(real: Metrics, simulated: Metrics) -> Iterator[str]:
    rows, worst = [("ms", "real", "simulated", "error")], 0.0
    for name, latency in real.latencies.items():
        pairs = zip(Latency._fields, latency, simulated.latencies[name], strict=True)
        for statistic, old, new in pairs:
            if old and new is not None:
                error = new / old - 1
                rows.append((f"{name} {statistic}", figure(old), figure(new), f"{error:+.2%}"))
                worst = max(worst, abs(error))
    yield from columns(rows)
    yield f"Largest error: {worst:.2%}"
    if worst > 0.1:
        yield "Warning: the fit is poor. Are the engine options those of the real server?"


def _profile(cost: StepCost, origin: str) -> bytes:
    # YAML 1.1 readers take `1e-05` for text, so the decimals are written out.
    values = (f"{key}: {getattr(cost, key):.12f}".rstrip("0").rstrip(".") for key in _FITTED)
    body = "\n".join([f"# {origin}", "format: 1", *values, ""]).encode()
    return _seal(body) + b"\n" + body


def is_unedited(data: bytes) -> bool:
    seal, _, body = data.partition(b"\n")
    return seal == _seal(body)


def _seal(body: bytes) -> bytes:
    return f"# Written by batchlab calibrate ({hashlib.sha256(body).hexdigest()[:8]}).".encode()
