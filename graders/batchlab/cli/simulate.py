"""Serve a workload on a model of vLLM's engine."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from batchlab.cli import _engine as shared
from batchlab.cli._engine import amount, count
from batchlab.cli._options import option
from batchlab.core.storage import check_outputs, write_atomically
from batchlab.kit.measurements.sweep_files import result_json
from batchlab.tools import simulation_files as files
from batchlab.tools import simulation_profile, simulation_tables
from batchlab.tools.plots import SIMULATION_MARK
from batchlab_reference.errors import InputError
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.traces import Trace, read_workload
from batchlab_reference.simulator.arrivals import Arrivals, Load, even
from batchlab_reference.simulator.engine import NeverFits, simulate
from batchlab_reference.simulator.metrics import Objectives
from batchlab_reference.simulator.result import MOST_DETAILED_TOKENS, document, engine_inputs
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.stepping import Watcher
from batchlab_reference.simulator.watchers import GapCounts, Occupancy, TokenTimes

Objective = Annotated[float | None, amount("MS", "Goodput counts requests within this limit.")]


class Pattern(StrEnum):
    TRACE = "trace"
    AT_ONCE = "at-once"
    EVEN = "even"
    POISSON = "poisson"
    CLOSED = "closed"


@shared.engine_options()
def command(
    settings: Settings,
    workload: Annotated[Path, typer.Argument(metavar="WORKLOAD", help="Serve this workload.")],
    out: Annotated[Path, option("FILE.csv", "Write a row for each request.")],
    profile: shared.Profile = None,
    arrivals: Annotated[
        Pattern | None,
        typer.Option(help="By default, follow --rate, --clients or the trace, or send at once."),
    ] = None,
    rate: Annotated[float | None, amount("R", "Send this many requests a second.")] = None,
    clients: Annotated[int | None, count("Run a closed loop of this many clients.")] = None,
    seed: Annotated[int, count("Draw Poisson arrivals from this seed.", 0)] = 0,
    slo_ttft_ms: Objective = None,
    slo_tpot_ms: Objective = None,
    slo_e2e_ms: Objective = None,
    plot: shared.Plot = None,
    result: Annotated[Path | None, option("FILE.json", "Write a result in vLLM's format.")] = None,
    force: shared.Force = False,
) -> None:
    image = shared.plot_output(plot, SIMULATION_MARK)
    outputs = (out, files.is_requests_csv), (result, files.is_result)
    named = [(path, is_ours) for path, is_ours in outputs if path]
    check_outputs([*named, *image], force=force, inputs=(workload, profile))
    cost = simulation_profile.read(profile)
    trace = read_workload(Source.open(workload))
    pattern = _pattern(arrivals, rate, clients, trace, workload)
    if result and sum(one.output_tokens for one in trace.requests) > MOST_DETAILED_TOKENS:
        cause = f"a result holds every token's time, and at most {MOST_DETAILED_TOKENS:,}"
        raise InputError(result, f"{cause}. Leave out --result, or use fewer requests.")

    gaps, occupancy, tokens = GapCounts(), Occupancy(), TokenTimes()
    watchers: list[Watcher] = [gaps, *[occupancy] * bool(plot), *[tokens] * bool(result)]
    times = _arrivals(pattern, trace, Load(rate or math.inf, clients), seed)
    try:
        outcome = simulate(trace.requests, times, settings, cost, trace.prefixes, watchers)
    except NeverFits as error:
        raise InputError(workload, f"{error} Raise --kv-tokens.") from None
    limits = zip(Objectives._fields, (slo_ttft_ms, slo_tpot_ms, slo_e2e_ms), strict=True)
    given = {name: limit for name, limit in limits if limit}
    metrics = outcome.timings.metrics(gaps.gaps_ms, Objectives(**given) if given else None)

    write_atomically(out, files.requests_csv(outcome.timings))
    if plot:
        from batchlab.tools import simulation_plot

        simulation_plot.plot(occupancy.moments, outcome.end_ms, settings, plot)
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
    chosen: Pattern | None, rate: float | None, clients: int | None, trace: Trace, workload: Path
) -> Pattern:
    default = Pattern.TRACE if trace.arrivals_ms else Pattern.AT_ONCE
    pattern = chosen or (Pattern.CLOSED if clients else Pattern.POISSON if rate else default)
    for name, given, needed in (
        ("--rate", rate, pattern in (Pattern.EVEN, Pattern.POISSON)),
        ("--clients", clients, pattern is Pattern.CLOSED),
    ):
        if bool(given) != needed:
            raise InputError(name, f"{pattern} arrivals {'need' if needed else 'do not take'} it.")
    if pattern is Pattern.TRACE and not trace.arrivals_ms:
        raise InputError(workload, "this file has no arrival times. Give --rate or --clients.")
    return pattern


def _arrivals(pattern: Pattern, trace: Trace, load: Load, seed: int) -> Arrivals:
    if pattern is Pattern.TRACE and trace.arrivals_ms:
        return trace.arrivals_ms
    requests = len(trace.requests)
    return even(requests, load.rate) if pattern is Pattern.EVEN else load.arrivals(requests, seed)
