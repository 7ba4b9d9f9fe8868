"""Simulate a grid of settings and loads, and save each run."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Annotated, Any

import typer

from batchlab.cli import _lists as options
from batchlab.cli._engine import (
    EngineOptions,
    Profile,
    engine_options,
    profile_line,
    read_profile,
    settings_line,
)
from batchlab.cli._lists import count
from batchlab.cli._options import option
from batchlab.cli._tables import FIGURES, spread
from batchlab.core.storage import check_outputs, write_atomically
from batchlab.core.text import columns
from batchlab.kit.measurements.sweep_files import entry, file_name, load_of, result_json, shown
from batchlab.readers import manifest, manifest_folder
from batchlab_reference.errors import InputError
from batchlab_reference.formats.simulated_results import is_result_of
from batchlab_reference.simulator.result import MOST_DETAILED_TOKENS
from batchlab_reference.simulator.settings import BOUNDS, Settings
from batchlab_reference.simulator.sweep import Point, run_point

_MOST_RUNS = 1000
_SWITCH = {"true": True, "false": False}


@engine_options()
def command(
    engine: EngineOptions,
    out: options.SweepFolder,
    vary: Annotated[
        list[str] | None, option("OPTION=A,B", "Vary an engine option. This may be repeated.")
    ] = None,
    rates: Annotated[str | None, option("A,B", options.RATES_HELP)] = None,
    concurrency: options.Concurrency = None,
    seeds: Annotated[int, count("Run each point with this many seeds.")] = 3,
    first_seed: options.FirstSeed = 0,
    requests: Annotated[int, count("Send this many requests in each run.", 1, 1_000_000)] = 100,
    prompt_tokens: Annotated[str, option("LEAST:MOST", options.LENGTHS_HELP)] = "1024:4096",
    output_tokens: Annotated[str, option("LEAST:MOST", options.LENGTHS_HELP)] = "64:256",
    profile: Profile = None,
    detailed: Annotated[
        bool, typer.Option("--detailed", help="Save every request and token, not only a summary.")
    ] = False,
    force: options.Force = False,
) -> None:
    varied = _varied(vary or [])
    if (rates is None) == (concurrency is None):
        raise InputError("sweep", "give either --rates or --concurrency, as in --rates 0.5,1,2.")
    loads = options.loads(rates, concurrency or "", 1_000_000)
    if (total := math.prod(map(len, varied.values())) * len(loads) * seeds) > _MOST_RUNS:
        raise InputError("sweep", f"this is {total:,} runs, and the limit is {_MOST_RUNS:,}.")
    lengths = (
        options.token_range("--prompt-tokens", prompt_tokens),
        options.token_range("--output-tokens", output_tokens),
    )
    if detailed and requests * lengths[1][1] > MOST_DETAILED_TOKENS:
        cause = f"a run may hold at most {MOST_DETAILED_TOKENS:,} tokens. Use fewer requests."
        raise InputError("--detailed", cause)
    cost = read_profile(profile)
    changes = (dict(zip(varied, values, strict=True)) for values in product(*varied.values()))
    grid = [engine.settings(**change) for change in changes]
    points = [
        Point(engine, cost, requests, *lengths, seed, *load)
        for load, engine, seed in product(loads, grid, range(first_seed, first_seed + seeds))
    ]
    if not all(point.fits for point in points):
        cause = f"a request of {lengths[0][1]:,} + {lengths[1][1]:,} tokens could never fit."
        raise InputError("--kv-tokens", cause)

    manifest_folder.read(out)
    outputs = [(out / file_name(one), partial(is_result_of, one)) for one in points]
    advice = "It was not made with these inputs. Choose another folder"
    check_outputs(outputs, force=force, inputs=[profile], advice=advice)

    runs: dict[Point, dict[str, Any]] = {}
    try:
        for point, (path, _) in zip(points, outputs, strict=True):
            document = run_point(point, detailed=detailed)
            write_atomically(path, result_json(document))
            runs[point] = {key: document[key] for key in (*FIGURES, "failed")}
    finally:
        # An interrupted sweep still lists the runs that it saved.
        if runs:
            manifest_folder.add(out, *map(entry, runs))

    print(f"Simulated {len(runs):,} runs of {requests:,} requests. {profile_line(profile)}")
    print(settings_line(grid[0], without=varied))
    print(f"Each figure is the median of {seeds} seeds, with their range.\n" if seeds > 1 else "")
    print(*_table(runs, list(varied)), sep="\n")
    print(f"\nSaved, and listed in {out / manifest.NAME}.")


def _varied(texts: list[str]) -> dict[str, list[Any]]:
    varied: dict[str, list[Any]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        key, where = manifest.setting_name(name.strip()), f"--vary {name}"
        if key not in Settings._fields:
            known = ", ".join(Settings._fields).replace("_", "-")
            raise InputError(where, f"there is no such engine option. There are: {known}.")
        if key in varied or not values:
            raise InputError(where, f"give it once, with its values, as in {name}=A,B.")
        if key in BOUNDS:
            found = [options.whole(where, item, *BOUNDS[key]) for item in options.items(values)]
        elif set(options.items(values)) <= _SWITCH.keys():
            found = [_SWITCH[item] for item in options.items(values)]
        else:
            raise InputError(where, "its values are true and false.")
        varied[key] = list(dict.fromkeys(found))
    return varied


def _table(runs: Mapping[Point, Mapping[str, Any]], varied: Sequence[str]) -> Iterator[str]:
    """One row for each point, with the median over its seeds, and their range."""
    points: dict[Point, list[Mapping[str, Any]]] = defaultdict(list)
    for point, document in runs.items():
        points[point._replace(seed=0)].append(document)
    load = load_of(next(iter(points)))[0]
    rows = [[load, *(key.replace("_", "-") for key in varied), *FIGURES.values()]]
    for point, documents in points.items():
        settings = (shown(getattr(point.settings, key)) for key in varied)
        spreads = (spread([document[key] for document in documents]) for key in FIGURES)
        rows.append([load_of(point)[1], *settings, *spreads])
    yield from columns(rows)
    if refused := sum(document["failed"] for document in runs.values()):
        yield f"Warning: the queue refused {refused:,} requests, which are in no figure."
