"""`batchlab simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchlab.cli import _engine as engine
from batchlab.cli._engine import DEFAULT, amount, count
from batchlab_reference.errors import InputError

if TYPE_CHECKING:
    from batchlab_reference.formats.traces import Trace
    from batchlab_reference.simulator.arrivals import Arrivals


class Pattern(StrEnum):
    TRACE = "trace"
    AT_ONCE = "at-once"
    EVEN = "even"
    POISSON = "poisson"
    CLOSED = "closed"


def command(
    context: typer.Context,
    workload: Annotated[Path, typer.Argument(metavar="WORKLOAD", help="A workload or a trace.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Write a row for each request.")],
    profile: engine.Profile = None,
    arrivals: Annotated[
        Pattern | None,
        typer.Option(help="Default: by --rate or --clients, else the trace's, else at once."),
    ] = None,
    rate: Annotated[float | None, amount("R", "Requests a second. Poisson by default.")] = None,
    clients: Annotated[int | None, count("A closed loop of this many clients.")] = None,
    seed: Annotated[int, count("For Poisson arrivals.", 0)] = 0,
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
    graph_max_tokens: engine.GraphMaxTokens = DEFAULT.graph_max_tokens,
    slo_ttft_ms: Annotated[float | None, amount("MS", "An objective, for goodput.")] = None,
    slo_tpot_ms: Annotated[float | None, amount("MS", "An objective, for goodput.")] = None,
    slo_e2e_ms: Annotated[float | None, amount("MS", "An objective, for goodput.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the slots over time, as PNG or SVG.")
    ] = None,
    result: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write a result in vLLM's format.")
    ] = None,
    force: engine.Force = False,
) -> None:
    """Serve a workload on a model of vLLM's engine."""
    from batchlab.core.storage import write_atomically
    from batchlab.measurements.sweep_files import result_json
    from batchlab.tools import simulation_files as files
    from batchlab.tools import simulation_profile, simulation_tables
    from batchlab_reference.formats.source import Source
    from batchlab_reference.formats.traces import read_workload
    from batchlab_reference.simulator.engine import NeverFits, Watcher, simulate
    from batchlab_reference.simulator.metrics import Objectives
    from batchlab_reference.simulator.result import MOST_DETAILED_TOKENS, document, engine_inputs
    from batchlab_reference.simulator.watchers import GapCounts, Occupancy, TokenTimes

    if plot and plot.suffix.lower() not in (".png", ".svg"):
        raise InputError(plot, "a plot's name ends in .png or .svg.")
    outputs = ((out, files.is_requests_csv), (plot, files.is_plot), (result, files.is_result))
    engine.check_outputs(outputs, (workload, profile), force)
    settings = engine.settings_from(context)
    cost = simulation_profile.read(profile or simulation_profile.DEFAULT)
    trace = read_workload(Source.open(workload))
    pattern = _pattern(arrivals, rate, clients, trace, workload)
    if result and sum(one.output_tokens for one in trace.requests) > MOST_DETAILED_TOKENS:
        cause = f"a result holds every token's time, and at most {MOST_DETAILED_TOKENS:,}"
        raise InputError(result, f"{cause}. Leave out --result, or use fewer requests.")

    gaps, occupancy, tokens = GapCounts(), Occupancy(), TokenTimes()
    watchers: list[Watcher] = [gaps, *[occupancy] * bool(plot), *[tokens] * bool(result)]
    times = _arrivals(pattern, trace, rate or 0, clients or 0, seed)
    try:
        outcome = simulate(trace.requests, times, settings, cost, trace.prefixes, watchers)
    except NeverFits as error:
        raise InputError(workload, f"{error} Raise --kv-tokens.") from None
    limits = zip(Objectives._fields, (slo_ttft_ms, slo_tpot_ms, slo_e2e_ms), strict=True)
    objectives = {name: limit for name, limit in limits if limit}
    metrics = outcome.timings.metrics(
        gaps.gaps_ms, Objectives(**objectives) if objectives else None
    )

    write_atomically(out, files.requests_csv(outcome.timings))
    if plot:
        from batchlab.tools import simulation_plot

        kind = plot.suffix[1:].lower()
        write_atomically(
            plot, simulation_plot.plot(occupancy.moments, outcome.end_ms, settings, kind)
        )
    if result:
        inputs = {"arrivals": pattern, "rate": rate, "clients": clients, "seed": seed}
        saved = document(outcome, metrics, inputs | engine_inputs(settings, cost), tokens)
        write_atomically(result, result_json(saved))

    used = profile or "the default, which is illustrative"
    print(f"Simulated {len(trace.requests):,} requests. Arrivals: {pattern}. Profile: {used}.\n")
    print(*simulation_tables.summary(outcome, metrics), sep="\n")
    for warning in trace.warnings:
        print(f"Warning: {workload}: {warning}")


def _pattern(
    chosen: Pattern | None, rate: float | None, clients: int | None, trace: "Trace", workload: Path
) -> Pattern:
    default = Pattern.TRACE if trace.arrivals_ms else Pattern.AT_ONCE
    pattern = chosen or (Pattern.CLOSED if clients else Pattern.POISSON if rate else default)
    for option, given, needed in (
        ("--rate", rate, pattern in (Pattern.EVEN, Pattern.POISSON)),
        ("--clients", clients, pattern is Pattern.CLOSED),
    ):
        if bool(given) != needed:
            raise InputError(
                option, f"{pattern} arrivals {'need' if needed else 'do not take'} it."
            )
    if pattern is Pattern.TRACE and not trace.arrivals_ms:
        raise InputError(workload, "this file has no arrival times. Give --rate or --clients.")
    return pattern


def _arrivals(pattern: Pattern, trace: "Trace", rate: float, clients: int, seed: int) -> "Arrivals":
    from batchlab_reference.simulator import arrivals

    requests = len(trace.requests)
    match pattern:
        case Pattern.TRACE if trace.arrivals_ms:
            return trace.arrivals_ms
        case Pattern.EVEN:
            return arrivals.even(requests, rate)
        case Pattern.POISSON:
            return arrivals.poisson(requests, rate, seed)
        case Pattern.CLOSED:
            return arrivals.ClosedLoop(clients)
    return arrivals.at_once(requests)
