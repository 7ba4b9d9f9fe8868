"""`batchlab probe serving`."""

import json
import os
import re
import textwrap
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab.cli import _engine as shared
from batchlab.cli import _lists as lists
from batchlab.cli._engine import amount, count
from batchlab.cli._options import option
from batchlab.core.storage import write_atomically
from batchlab.core.text import printable
from batchlab.kit.measurements.sweep_files import result_json
from batchlab.readers import manifest, manifest_folder
from batchlab.readers.manifest import Scalar
from batchlab.tools import probe_runs
from batchlab_reference.errors import InputError
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.traces import read_workload
from batchlab_reference.probes import serving, serving_result
from batchlab_reference.probes.client import KEY_VARIABLE, Client
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.sweep import draw_lengths

_PROMPT_TOKENS, _OUTPUT_TOKENS = "64:256", "32:64"
_URL_HELP = f"Send requests here. A key is read from ${KEY_VARIABLE}."
_MOST_TOKENS = 100_000_000


class Api(StrEnum):
    COMPLETIONS = "completions"
    CHAT = "chat"


def _range_option(default: str) -> Any:
    return option("LEAST:MOST", f"{lists.LENGTHS_HELP} The default is {default}.")


def command(
    url: Annotated[str, typer.Option("--url", metavar="URL", help=_URL_HELP)],
    model: Annotated[str, option("NAME", "Ask for the model by this name.")],
    out: shared.SweepFolder,
    api: Annotated[Api | None, typer.Option(help="The default is completions, else chat.")] = None,
    rates: Annotated[
        str | None, typer.Option("--rate", "--rates", metavar="A,B", help=lists.RATES_HELP)
    ] = None,
    concurrency: shared.Concurrency = None,
    seeds: Annotated[int, count("Run each load with this many seeds.", 1, 100)] = 3,
    first_seed: shared.FirstSeed = 0,
    requests: Annotated[int, count("Send this many requests in each run.", 1, 100_000)] = 100,
    prompt_tokens: Annotated[str | None, _range_option(_PROMPT_TOKENS)] = None,
    output_tokens: Annotated[str | None, _range_option(_OUTPUT_TOKENS)] = None,
    workload: Annotated[Path | None, option("FILE", "Take the lengths from this trace.")] = None,
    setting: Annotated[
        list[str] | None, option("NAME=VALUE", "Record a server's setting. This may be repeated.")
    ] = None,
    timeout: Annotated[float, amount("SECONDS", "A request fails after this silence.")] = 300,
    plot: shared.Plot = None,
    force: shared.Force = False,
) -> None:
    """Stream requests to an OpenAI-compatible server, and save each run.

    Without --rate or --concurrency, one client sends them.
    """
    client = Client(url, model, api, min(timeout, 86_400), os.environ.get(KEY_VARIABLE))
    settings = _settings(setting or [])
    if rates is not None and concurrency is not None:
        raise InputError("--rate", "give it or --concurrency, but not both.")
    loads = lists.loads(rates, "1" if concurrency is None else concurrency, serving.MOST_AT_ONCE)
    drawn = range(first_seed, first_seed + seeds)
    lengths, origin = _lengths(workload, prompt_tokens, output_tokens, requests, drawn)
    # Seed by seed, so that a server's drift is not mistaken for an effect of the load.
    plan = {probe_runs.entry(settings, load, seed): load for seed in drawn for load in loads}
    manifest_folder.read(out)
    advice = "Tell the runs apart with --setting or --first-seed"
    shared.check_probe_outputs([out / entry.file for entry in plan], plot, workload, force, advice)

    server = serving.warm_up(client, lambda: print("The server is loading. Waiting.", flush=True))
    runs: dict[manifest.Entry, dict[str, Any]] = {}
    for entry, load in plan.items():
        asked = lengths[entry.seed]
        traffic = serving.run(server, asked, load, entry.seed)
        inputs = {"seed": entry.seed, "settings": settings, **origin}
        runs[entry] = result = serving_result.document(server, asked, load, traffic, inputs)
        write_atomically(out / entry.file, result_json(result))
        manifest_folder.add(out, entry)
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

        probe_plots.serving_plot(runs, plot)
        print(f"Wrote {plot}.")
    if not all(result["completed"] for result in runs.values()):
        raise typer.Exit(1)


def _lengths(
    workload: Path | None, prompts: str | None, outputs: str | None, requests: int, seeds: range
) -> tuple[dict[int, list[Request]], dict[str, Any]]:
    """Each seed's requests, and what a result records of where they came from."""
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


def _settings(options: list[str]) -> dict[str, Scalar]:
    """The settings, with the types that the manifest will give them."""
    settings: dict[str, Any] = {}
    for text in options:
        if not (found := re.fullmatch(r"-*([A-Za-z][\w.-]*)=(\S.*)", text.strip())):
            cause = f"{text!r} is not a name and a value, as in max-num-batched-tokens=2048."
            raise InputError("--setting", cause)
        if (name := manifest.setting_name(found[1])) in settings:
            raise InputError("--setting", f"{found[1]} is given twice.")
        settings[name] = found[2]
        if re.fullmatch(r"-?\d{1,15}(\.\d+)?", found[2]):
            with suppress(ValueError):
                settings[name] = json.loads(found[2])
    listed = manifest.dump([manifest.Entry("run.json", 0, 1, settings=settings)])
    return dict(manifest.parse(listed, "--setting")[0].settings)
