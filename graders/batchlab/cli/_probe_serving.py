"""`batchlab probe serving`."""

import json
import math
import os
import re
import textwrap
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from batchlab.cli import _lists as lists
from batchlab.cli import _probe_files as files
from batchlab.cli._engine import amount, count
from batchlab_reference.errors import InputError

if TYPE_CHECKING:
    from batchlab.readers.manifest import Scalar
    from batchlab_reference.probes.serving import Load
    from batchlab_reference.simulator.requests import Request

_PROMPT_TOKENS, _OUTPUT_TOKENS = "64:256", "32:64"
_MOST_TOKENS = 100_000_000


class Api(StrEnum):
    COMPLETIONS = "completions"
    CHAT = "chat"


def command(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="A key is read from $BATCHLAB_API_KEY.")
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help="As the server knows it.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results and manifest.yaml.")],
    api: Annotated[
        Api | None, typer.Option(help="Default: completions, or chat if there are none.")
    ] = None,
    rates: Annotated[
        str | None,
        typer.Option(
            "--rate", "--rates", metavar="A,B", help="Requests a second, Poisson. inf: at once."
        ),
    ] = None,
    concurrency: Annotated[
        str | None, typer.Option(metavar="A,B", help="Clients in a closed loop. Default: 1.")
    ] = None,
    seeds: Annotated[int, count("Runs of each load.", 1, 100)] = 3,
    first_seed: Annotated[int, count("The seeds count up from this.", 0, 2**32)] = 0,
    requests: Annotated[int, count("In each run.", 1, 100_000)] = 100,
    prompt_tokens: Annotated[
        str | None,
        typer.Option(metavar="LEAST:MOST", help=f"Drawn evenly. Default: {_PROMPT_TOKENS}."),
    ] = None,
    output_tokens: Annotated[
        str | None, typer.Option(metavar="LEAST:MOST", help=f"Likewise. Default: {_OUTPUT_TOKENS}.")
    ] = None,
    workload: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the lengths from a workload or trace.")
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Record how the server was started. Repeatable."),
    ] = None,
    timeout: Annotated[float, amount("SECONDS", "A request fails after this silence.")] = 300,
    plot: files.Plot = None,
    force: files.Force = False,
) -> None:
    """Stream requests to an OpenAI-compatible server, and save each run."""
    from batchlab.core.storage import write_atomically
    from batchlab.core.text import printable
    from batchlab.measurements.sweep_files import result_json
    from batchlab.readers import manifest
    from batchlab.tools import probe_runs
    from batchlab_reference.probes import serving, serving_result
    from batchlab_reference.probes.client import KEY_VARIABLE, Client

    client = Client(url, model, api, min(timeout, 86_400), os.environ.get(KEY_VARIABLE))
    settings, loads = _settings(setting or []), _loads(rates, concurrency)
    drawn = range(first_seed, first_seed + seeds)
    lengths, origin = _lengths(workload, prompt_tokens, output_tokens, requests, drawn)
    # Seed by seed, so that a server which drifts does not seem to answer to the load.
    plan = {probe_runs.entry(settings, load, seed): load for seed in drawn for load in loads}
    if out.exists() and not out.is_dir():
        raise InputError(out, "this is not a folder.")
    manifest.read(out)
    advice = "Tell the runs apart with --setting or --first-seed"
    files.check([out / entry.file for entry in plan], plot, workload, force, advice)

    server = serving.greet(client, lambda: print("The server is loading. Waiting.", flush=True))
    runs: dict[manifest.Entry, dict[str, Any]] = {}
    for entry, load in plan.items():
        asked = lengths[entry.seed]
        traffic = serving.run(server, asked, load, entry.seed)
        inputs = {"seed": entry.seed, "settings": settings, **origin}
        runs[entry] = result = serving_result.document(server, asked, load, traffic, inputs)
        write_atomically(out / entry.file, result_json(result))
        manifest.add(out, entry)
        done = f"{result['completed']:,} of {len(asked):,} requests in {result['duration']:,.1f} s"
        print(f"{entry.file}: {done}", flush=True)

    print(f"\nEach figure is the median of {seeds} seeds, with their range." * (seeds > 1))
    print(*probe_runs.table(runs), sep="\n")
    for warning in probe_runs.warnings(runs):
        line = printable(f"Warning: {warning}")
        print(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
    print(f"\nSaved, and listed in {out / manifest.NAME}.")
    if plot:
        from batchlab.tools import probe_plots

        write_atomically(plot, probe_plots.serving_plot(runs, plot.suffix[1:].lower()))
        print(f"Wrote {plot}.")
    if not all(result["completed"] for result in runs.values()):
        raise typer.Exit(1)


def _loads(rates: str | None, concurrency: str | None) -> list["Load"]:
    from batchlab_reference.probes.serving import MOST_AT_ONCE, Load

    if rates is not None and concurrency is not None:
        raise InputError("--rate", "give it or --concurrency, but not both.")
    if rates is not None:
        return [Load(lists.rate(item)) for item in lists.items(rates)]
    clients = lists.items("1" if concurrency is None else concurrency)
    return [Load(math.inf, lists.whole("--concurrency", item, 1, MOST_AT_ONCE)) for item in clients]


def _lengths(
    workload: Path | None, prompts: str | None, outputs: str | None, requests: int, seeds: range
) -> tuple[dict[int, list["Request"]], dict[str, Any]]:
    """Each seed's requests, and what a result records of where they came from."""
    from batchlab_reference.formats.source import Source
    from batchlab_reference.formats.traces import read_workload
    from batchlab_reference.simulator.sweep import draw_lengths

    origin: dict[str, Any]
    if workload:
        if prompts or outputs:
            raise InputError("--workload", "give it or ranges of lengths, but not both.")
        first = list(read_workload(Source.open(workload)).requests[:requests])
        lengths, origin = dict.fromkeys(seeds, first), {"workload": workload.name}
    else:
        prompt = lists.token_range("--prompt-tokens", prompts or _PROMPT_TOKENS)
        output = lists.token_range("--output-tokens", outputs or _OUTPUT_TOKENS)
        lengths = {seed: draw_lengths(requests, prompt, output, seed) for seed in seeds}
        origin = {"prompt_tokens": prompt, "output_tokens": output}
    if any(sum(map(sum, run)) > _MOST_TOKENS for run in lengths.values()):
        raise InputError("--requests", f"a run may hold at most {_MOST_TOKENS:,} tokens.")
    return lengths, origin


def _settings(options: list[str]) -> dict[str, "Scalar"]:
    """Typed as the manifest will read them."""
    from batchlab.readers import manifest

    settings: dict[str, Any] = {}
    for option in options:
        if not (found := re.fullmatch(r"-*([A-Za-z][\w.-]*)=(\S.*)", option.strip())):
            cause = f"{option!r} is not a name and a value, as in max-num-batched-tokens=2048."
            raise InputError("--setting", cause)
        if (name := manifest.setting_name(found[1])) in settings:
            raise InputError("--setting", f"{found[1]} is given twice.")
        settings[name] = found[2]
        if re.fullmatch(r"-?\d{1,15}(\.\d+)?", found[2]):
            with suppress(ValueError):
                settings[name] = json.loads(found[2])
    listed = manifest.dump([manifest.Entry("run.json", 0, 1, settings=settings)])
    return dict(manifest.parse(listed, "--setting")[0].settings)
