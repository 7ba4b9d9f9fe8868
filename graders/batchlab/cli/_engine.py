"""The options and the checks of output files that the simulator's and probes' commands share."""

import inspect
from collections.abc import Callable, Collection
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from batchlab.cli._options import option
from batchlab.core.storage import Output, check_outputs
from batchlab.tools.plots import PROBE_MARK
from batchlab_reference.errors import InputError
from batchlab_reference.simulator.settings import BOUNDS, GPU_DEFAULTS, Settings

_ENGINE_OPTIONS = {
    "max_num_seqs": "Run at most this many requests at once.",
    "max_num_batched_tokens": "Compute at most this many tokens in a step.",
    "long_prefill_token_threshold": "Limit one prompt's tokens in a step. 0 means no limit.",
    "kv_tokens": "Keep this many tokens in the KV cache. By default there is no limit.",
    "block_size": "Put this many tokens in a KV block.",
    "prefix_caching": "Reuse KV blocks that are still in memory.",
    "async_scheduling": "Plan each step while the last one runs.",
    "max_queue": "Refuse requests when this many are waiting.",
    "admit_every": "Look at the queue once in this many decode steps.",
    "static": "Batch statically, so that a slot is never refilled.",
    "graph_max_tokens": "Run a step eagerly if it has more tokens than this.",
    "max_num_queued_reqs": "Refuse requests when this many are waiting or running.",
    "prefill_schedule_interval": "Beside decodes, compute prompts in one step of this many.",
    "data_parallel_size": "Deal requests out to this many ranks, each with these limits.",
    "enable_expert_parallel": "Make the ranks step together, as those that share experts do.",
}
_BY_GPU = ("max_num_seqs", "max_num_batched_tokens", "block_size")
_Gpu = StrEnum("_Gpu", list(GPU_DEFAULTS))  # type: ignore[misc]
_DefaultsFor = Annotated[
    _Gpu | None,
    typer.Option(
        case_sensitive=False, help="Default to vLLM's slots, budget and blocks on this GPU."
    ),
]


def count(text: str, least: int = 1, most: int | None = None) -> Any:
    return typer.Option(metavar="N", min=least, max=most, help=text)


def amount(metavar: str, text: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not 1e-6 <= value <= 1e12:
            raise typer.BadParameter("give a number from 0.000001 to 1e12.")
        return value

    return typer.Option(metavar=metavar, callback=check, help=text)


Profile = Annotated[Path | None, option("FILE", "Take a step's cost from here, not the default.")]
Plot = Annotated[Path | None, option("FILE", "Draw a plot, as PNG or SVG.")]
SweepFolder = Annotated[Path, option("DIR", "Write the results and manifest.yaml here.")]
Concurrency = Annotated[str | None, option("A,B", "Run closed loops of this many clients.")]
FirstSeed = Annotated[int, count("Count the seeds up from this one.", 0, 2**32)]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files that would be kept.")]


def engine_options(
    *, without: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the engine's options, which it receives as its `settings` parameter."""
    options = {name: _engine_option(name) for name in _ENGINE_OPTIONS if name not in without}
    gpu = _keyword("defaults_for", None, _DefaultsFor)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def wrapper(defaults_for: str | None, **given: Any) -> None:
            chosen = {name: value for name in options if (value := given.pop(name)) is not None}
            usual = GPU_DEFAULTS[defaults_for] if defaults_for else Settings()
            command(settings=usual._replace(**chosen), **given)

        own = inspect.signature(command).parameters.values()
        parameters = [*(one for one in own if one.name != "settings"), gpu, *options.values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return wrapper

    return decorate


def _engine_option(name: str) -> inspect.Parameter:
    def check(value: int | None) -> int | None:
        least, most = BOUNDS[name]
        if value is not None and not least <= value <= most:
            raise typer.BadParameter(f"give a whole number from {least} to {most:,}.")
        return value

    text, default = _ENGINE_OPTIONS[name], Settings._field_defaults[name]
    flag = f"--{name.replace('_', '-')}"
    if name in _BY_GPU:
        info = typer.Option(metavar="N", callback=check, help=f"{text}  [default: {default}]")
        return _keyword(name, None, Annotated[int | None, info])
    if name in BOUNDS:
        info = typer.Option(metavar="N", callback=check, help=text)
    else:
        info = typer.Option(help=text) if default else typer.Option(flag, help=text)
    return _keyword(name, default, Annotated[Settings.__annotations__[name], info])


def _keyword(name: str, default: object, kind: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def plot_output(plot: Path | None, mark: str) -> list[Output]:
    """A command knows its own plots by their mark."""
    if plot and plot.suffix.lower() not in (".png", ".svg"):
        raise InputError(plot, "a plot's name ends in .png or .svg.")
    return [(plot, lambda data: mark.encode() in data)] if plot else []


def check_probe_outputs(
    results: list[Path], plot: Path | None, source: Path | None, force: bool, advice: str
) -> None:
    """A measurement cannot be repeated exactly, so even the probe's own results are kept."""
    outputs = [*((path, b"".__eq__) for path in results), *plot_output(plot, PROBE_MARK)]
    check_outputs(outputs, force=force, inputs=[source], advice=advice)
