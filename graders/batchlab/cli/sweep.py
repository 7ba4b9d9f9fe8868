"""`batchlab sweep`."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab.cli import _engine as engine
from batchlab.cli import _lists as lists
from batchlab.cli._engine import DEFAULT, count
from batchlab_reference.errors import InputError
from batchlab_reference.simulator.settings import BOUNDS

_MOST_RUNS = 1000
_SWITCH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def command(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results and manifest.yaml.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION=A,B", help="Values of an engine option. May be repeated."),
    ] = None,
    rates: Annotated[
        str | None, typer.Option(metavar="A,B", help="Requests a second, Poisson. inf: at once.")
    ] = None,
    concurrency: Annotated[
        str | None, typer.Option(metavar="A,B", help="Clients in a closed loop.")
    ] = None,
    seeds: Annotated[int, count("Runs of each point.")] = 3,
    first_seed: Annotated[int, count("The seeds count up from this.", 0, 2**32)] = 0,
    requests: Annotated[int, count("In each run.", 1, 1_000_000)] = 100,
    prompt_tokens: Annotated[
        str, typer.Option(metavar="LEAST:MOST", help="Drawn evenly. One number fixes it.")
    ] = "1024:4096",
    output_tokens: Annotated[str, typer.Option(metavar="LEAST:MOST", help="Likewise.")] = "64:256",
    profile: engine.Profile = None,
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
    detailed: Annotated[
        bool, typer.Option("--detailed", help="Save every request and token, not only a summary.")
    ] = False,
    force: engine.Force = False,
) -> None:
    """Simulate a grid of settings, loads and seeds, and save each run."""
    from batchlab.core.storage import write_atomically
    from batchlab.measurements.sweep_files import entry, file_name, result_json
    from batchlab.readers import manifest
    from batchlab.tools import simulation_profile
    from batchlab.tools import simulation_sweep as sweep
    from batchlab_reference.simulator.result import MOST_DETAILED_TOKENS
    from batchlab_reference.simulator.sweep import Point, run_point

    varied, loads = _varied(vary or []), _loads(rates, concurrency)
    if (total := math.prod(map(len, varied.values())) * len(loads) * seeds) > _MOST_RUNS:
        raise InputError("sweep", f"this is {total:,} runs, and the limit is {_MOST_RUNS:,}.")
    lengths = (
        lists.token_range("--prompt-tokens", prompt_tokens),
        lists.token_range("--output-tokens", output_tokens),
    )
    if detailed and requests * lengths[1][1] > MOST_DETAILED_TOKENS:
        cause = f"a run may hold at most {MOST_DETAILED_TOKENS:,} tokens. Use fewer requests."
        raise InputError("--detailed", cause)
    cost = simulation_profile.read(profile or simulation_profile.DEFAULT)
    base = engine.settings_from(context)
    grid = [base._replace(**dict(zip(varied, v, strict=True))) for v in product(*varied.values())]
    points = [
        Point(settings, cost, requests, *lengths, seed, *load)
        for load, settings, seed in product(loads, grid, range(first_seed, first_seed + seeds))
    ]
    if not all(point.fits for point in points):
        cause = f"a request of {lengths[0][1]:,} + {lengths[1][1]:,} tokens could never fit."
        raise InputError("--kv-tokens", cause)

    if out.exists() and not out.is_dir():
        raise InputError(out, "this is not a folder.")
    manifest.read(out)
    outputs = [(out / file_name(one), partial(sweep.is_result_of, one)) for one in points]
    engine.check_outputs(outputs, [profile], force, "with these inputs")

    runs: dict[Point, dict[str, Any]] = {}
    try:
        for point, (path, _) in zip(points, outputs, strict=True):
            document = run_point(point, detailed=detailed)
            write_atomically(path, result_json(document))
            runs[point] = {key: document[key] for key in (*sweep.FIGURES, "failed")}
    finally:
        # An interrupted sweep still lists the runs that it saved.
        if runs:
            manifest.add(out, *map(entry, runs))

    used = profile or "the default, which is illustrative"
    print(f"Simulated {len(runs):,} runs of {requests:,} requests. Profile: {used}.")
    print(f"Each figure is the median of {seeds} seeds, with their range.\n" if seeds > 1 else "")
    print(*sweep.table(runs, list(varied)), sep="\n")
    print(f"\nSaved, and listed in {out / manifest.NAME}.")


def _loads(rates: str | None, concurrency: str | None) -> list[tuple[float, int | None]]:
    if (rates is None) == (concurrency is None):
        raise InputError("sweep", "give either --rates or --concurrency, as in --rates 0.5,1,2.")
    if concurrency is not None:
        clients = (
            lists.whole("--concurrency", item, 1, 1_000_000) for item in lists.items(concurrency)
        )
        return [(math.inf, each) for each in dict.fromkeys(clients)]
    return [(rate, None) for rate in dict.fromkeys(map(lists.rate, lists.items(rates or "")))]


def _varied(options: list[str]) -> dict[str, list[Any]]:
    from batchlab.readers.manifest import setting_name

    varied: dict[str, list[Any]] = {}
    for option in options:
        name, _, values = option.partition("=")
        key, where = setting_name(name.strip()), f"--vary {name}"
        if key not in DEFAULT._fields:
            known = ", ".join(DEFAULT._fields).replace("_", "-")
            raise InputError(where, f"there is no such engine option. There are: {known}.")
        if key in varied or not values:
            raise InputError(where, f"give it once, with its values, as in {name}=A,B.")
        if key in BOUNDS:
            found = [lists.whole(where, item, *BOUNDS[key]) for item in lists.items(values)]
        elif set(lists.items(values)) <= _SWITCH.keys():
            found = [_SWITCH[item] for item in lists.items(values)]
        else:
            raise InputError(where, "its values are true and false.")
        varied[key] = list(dict.fromkeys(found))
    return varied
