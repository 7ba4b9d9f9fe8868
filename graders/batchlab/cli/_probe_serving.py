"""`batchlab probe serving`."""

import json
import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab.cli import _lists as options
from batchlab.cli._lists import amount, count
from batchlab.cli._options import option
from batchlab.cli._plots import (
    ByLoad,
    check_probe_outputs,
    serving_plot,
)
from batchlab.cli._tables import FIGURES, spread
from batchlab.core.storage import digest, write_atomically
from batchlab.core.text import columns, printable
from batchlab.kit.measurements.sweep_files import result_json
from batchlab.readers import manifest, manifest_folder
from batchlab.readers.manifest import Entry, Scalar
from batchlab_reference.errors import InputError
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.traces import read_workload
from batchlab_reference.probes import serving, serving_result
from batchlab_reference.probes.client import KEY_VARIABLE, Client
from batchlab_reference.simulator.arrivals import Load
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.sweep import draw_lengths

_PROMPT_TOKENS, _OUTPUT_TOKENS = "64:256", "32:64"
_URL_HELP = f"Send requests here. A key is read from ${KEY_VARIABLE}."
_MOST_TOKENS = 100_000_000
_LONGEST_PREFIX = 160
_SEVERAL_TOKENS = "Chunks carry several tokens, so ITL is the gap between chunks. Compare TPOT."

Runs = Mapping[Entry, Mapping[str, Any]]


class Api(StrEnum):
    COMPLETIONS = "completions"
    CHAT = "chat"


def _range_option(default: str) -> Any:
    return option("LEAST:MOST", f"{options.LENGTHS_HELP} The default is {default}.")


def command(
    url: Annotated[str, typer.Option("--url", metavar="URL", help=_URL_HELP)],
    model: Annotated[str, option("NAME", "Ask for the model by this name.")],
    out: options.SweepFolder,
    api: Annotated[Api | None, typer.Option(help="The default is completions, else chat.")] = None,
    rates: Annotated[
        str | None, typer.Option("--rate", "--rates", metavar="A,B", help=options.RATES_HELP)
    ] = None,
    concurrency: options.Concurrency = None,
    seeds: Annotated[int, count("Run each load with this many seeds.", 1, 100)] = 3,
    first_seed: options.FirstSeed = 0,
    requests: Annotated[int, count("Send this many requests in each run.", 1, 100_000)] = 100,
    prompt_tokens: Annotated[str | None, _range_option(_PROMPT_TOKENS)] = None,
    output_tokens: Annotated[str | None, _range_option(_OUTPUT_TOKENS)] = None,
    workload: Annotated[Path | None, option("FILE", "Take the lengths from this trace.")] = None,
    setting: Annotated[
        list[str] | None, option("NAME=VALUE", "Record a server's setting. This may be repeated.")
    ] = None,
    timeout: Annotated[float, amount("SECONDS", "A request fails after this silence.")] = 300,
    plot: options.Plot = None,
    force: options.Force = False,
) -> None:
    """Stream requests to an OpenAI-compatible server, and save each run.

    Without --rate or --concurrency, one client sends them.
    """
    client = Client(url, model, api, min(timeout, 86_400), os.environ.get(KEY_VARIABLE))
    settings = _settings(setting or [])
    if rates is not None and concurrency is not None:
        raise InputError("--rate", "give it or --concurrency, but not both.")
    loads = options.loads(rates, "1" if concurrency is None else concurrency, serving.MOST_AT_ONCE)
    drawn = range(first_seed, first_seed + seeds)
    lengths, origin = _lengths(workload, prompt_tokens, output_tokens, requests, drawn)
    # Seed by seed, so that a server's drift is not mistaken for an effect of the load.
    plan = {_entry(settings, load, seed): load for seed in drawn for load in loads}
    manifest_folder.read(out)
    advice = "Tell the runs apart with --setting or --first-seed"
    check_probe_outputs([out / entry.file for entry in plan], plot, workload, force, advice)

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
    print(*_table(_by_load(runs)), sep="\n")
    for warning in _warnings(runs):
        line = printable(f"Warning: {warning}")
        print(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
    print(f"\nSaved, and listed in {out / manifest.NAME}.")
    if plot:
        serving_plot(_by_load(runs), model, plot)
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
        prompt = options.token_range("--prompt-tokens", prompts or _PROMPT_TOKENS)
        output = options.token_range("--output-tokens", outputs or _OUTPUT_TOKENS)
        lengths = {seed: draw_lengths(requests, prompt, output, seed) for seed in seeds}
        origin = {"prompt_tokens": prompt, "output_tokens": output}
    if any(sum(map(sum, run)) > _MOST_TOKENS for run in lengths.values()):
        raise InputError("--requests", f"a run may hold at most {_MOST_TOKENS:,} tokens.")
    return lengths, origin


def _settings(texts: list[str]) -> dict[str, Scalar]:
    """The settings, with the types that the manifest will give them."""
    settings: dict[str, Any] = {}
    for text in texts:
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


def _entry(settings: Mapping[str, Scalar], load: Load, seed: int) -> Entry:
    """The name follows from the settings, the load and the seed, so calls can share a folder."""
    rate = None if load.concurrency else load.rate
    found = Entry("", seed, rate, load.concurrency, settings, "probe")
    parts = (f"{key}-{value}".lower() for key, value in sorted(found.settings.items()))
    prefix = "".join(re.sub(r"[^a-z0-9.]+", "-", part).strip("-.") + "_" for part in parts)
    if len(prefix) > _LONGEST_PREFIX:
        prefix = f"{prefix[:_LONGEST_PREFIX]}-{digest([prefix])[:8]}_"
    return replace(found, file=f"{prefix}{'-'.join(_load_of(found))}_seed-{seed}.json")


def _load_of(entry: Entry) -> tuple[str, str]:
    if entry.concurrency:
        return "concurrency", str(entry.concurrency)
    return "rate", repr(entry.rate).removesuffix(".0")


def _by_load(runs: Runs) -> ByLoad:
    found = defaultdict(list)
    for one in sorted(runs, key=lambda one: one.concurrency or one.rate or 0):
        found[_load_of(one)].append(runs[one])
    return found


def _table(loads: ByLoad) -> Iterator[str]:
    """One row for each load, with the median over its seeds, and their range."""
    rows = [[next(iter(loads))[0], "completed", "failed", *FIGURES.values()]]
    for (_, load), documents in loads.items():
        totals = (f"{sum(one[key] for one in documents):,}" for key in ("completed", "failed"))
        figures = (spread([one[key] for one in documents]) for key in FIGURES)
        rows.append([load, *totals, *figures])
    yield from columns(rows)


def _warnings(runs: Runs) -> Iterator[str]:
    errors = Counter(error for one in runs.values() for error in one["errors"] if error)
    for error, times in errors.most_common(5):
        yield f"{times:,} failed, and {'is' if times == 1 else 'are'} in no figure: {error}"
    if len(errors) > 5:
        yield f"The files hold {len(errors) - 5:,} other errors."
    files = defaultdict(list)
    for one, document in runs.items():
        for warning in document["batchlab"]["warnings"]:
            files[warning].append(one.file)
        gaps = sum(map(len, document["itls"]))
        if 0 < 1.02 * gaps < document["total_output_tokens"] - document["completed"]:
            files[_SEVERAL_TOKENS].append(one.file)
    for warning, names in files.items():
        yield warning if len(names) == len(runs) else f"{', '.join(names)}: {warning}"
