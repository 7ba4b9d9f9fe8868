"""`batchlab calibrate`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli import _engine as engine
from batchlab.cli._engine import DEFAULT, amount
from batchlab_reference.errors import InputError


def command(
    context: typer.Context,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A real run, a record a request.")],
    out: Annotated[Path, typer.Option(metavar="PROFILE.yaml", help="The profile to write.")],
    until: Annotated[
        float | None, amount("SECONDS", "Use nothing later than this, from the first request.")
    ] = None,
    prefixes: Annotated[
        Path | None, typer.Option(metavar="TRACE", help="The same requests, with prefix ids.")
    ] = None,
    max_num_seqs: engine.MaxNumSeqs = DEFAULT.max_num_seqs,
    max_num_batched_tokens: engine.TokenBudget = DEFAULT.max_num_batched_tokens,
    long_prefill_token_threshold: engine.Threshold = DEFAULT.long_prefill_token_threshold,
    kv_tokens: engine.KVTokens = None,
    block_size: engine.BlockSize = DEFAULT.block_size,
    prefix_caching: engine.PrefixCaching = DEFAULT.prefix_caching,
    async_scheduling: engine.AsyncScheduling = DEFAULT.async_scheduling,
    max_queue: engine.MaxQueue = None,
    admit_every: engine.AdmitEvery = DEFAULT.admit_every,
    static: engine.Static = False,
    force: engine.Force = False,
) -> None:
    """Fit a profile to a real run, and show the simulator's error with it."""
    from batchlab.core.storage import write_atomically
    from batchlab.tools import simulation_profile, simulation_tables
    from batchlab_reference.formats.source import Source
    from batchlab_reference.formats.traces import read_trace, read_workload
    from batchlab_reference.simulator.calibration import TooLittleData, TooMuchData, fit
    from batchlab_reference.simulator.engine import NeverFits, simulate

    engine.check_outputs([(out, simulation_profile.is_unedited)], (run, prefixes), force)
    settings, source = engine.settings_from(context), Source.open(run)
    trace = read_trace(source, servable=True)
    if not trace or not (real := trace.timings):
        raise source.error(
            "this is no record of a run. Each request needs input_toks, output_toks, queued_ts, "
            "first_token_ts and last_token_ts, or the columns that `simulate` writes."
        )
    shared = trace.prefixes
    if prefixes:
        other = read_workload(Source.open(prefixes))
        if other.requests != trace.requests or not (shared := other.prefixes):
            cause = (
                f"this must hold the requests of {run}, in order, with hash_ids or input_tok_ids."
            )
            raise InputError(prefixes, cause)

    try:
        cost = fit(real, settings, shared, until or math.inf)
        outcome = simulate(real.requests, real.arrival_ms, settings, cost, shared)
    except NeverFits as error:
        raise source.error(f"{error} Raise --kv-tokens.") from None
    except TooMuchData as error:
        raise source.error(f"{error} Choose the first of them with --until.") from None
    except TooLittleData as error:
        raise source.error(str(error)) from None

    part = f"the first {until:g} s" if until else "the whole"
    profile = simulation_profile.dump(cost, f"A fit to {part} of a run, in milliseconds.")
    write_atomically(out, profile)
    print(f"Fitted to {part} of {run}, and saved in {out}:\n")
    print(*(line for line in profile.decode().splitlines() if "_ms" in line), sep="\n")
    print("\nThe whole run, simulated from its arrivals and lengths:\n")
    print(*simulation_tables.comparison(real.metrics(), outcome.timings.metrics()), sep="\n")
    if outcome.preemptions:
        print(
            "Warning: the KV cache fills, so its size hardly varies, and the run may not tell\n"
            "  step_ms from context_ms_per_token. For other loads, fit a lighter run."
        )
    if outcome.preemptions and settings.prefix_caching and not shared:
        print(
            "Warning: prompts that begin alike share KV blocks, which decides who waits.\n"
            "  If these do, give --prefixes."
        )
