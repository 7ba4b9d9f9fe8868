"""Whether a sweep can be believed: possible, not repeated, alike but for one thing, and whose."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

from batchlab.core.rules import Evidence, Failed, Finding
from batchlab.kit.measurements.sweeps import Sweep, Trial
from batchlab_reference.formats.records import Fields
from batchlab_reference.formats.results import differences
from batchlab_reference.formats.serving_results import read_run
from batchlab_reference.formats.source import Source
from batchlab_reference.simulator.metrics import Metrics
from batchlab_reference.simulator.sweep import Point, run_point

IMPOSSIBLE, DUPLICATED, CONFOUNDED = "impossible-figure", "duplicated-runs", "confounded"

_HIGHEST_CLOCK_MHZ = 7000
_MOST_FAILED = 0.1
# A whole sweep is simulated again in seconds, or not at all.
_MOST_REQUESTS, _MOST_STEPS = 100_000, 20_000_000


def check_possible(sweep: Sweep) -> None:
    for trial in sweep.trials:
        saved, failed = trial.run.saved, trial.run.failed or 0
        if saved.completed == 0 or failed > _MOST_FAILED * (failed + (saved.completed or math.inf)):
            cause = f"{failed} requests failed and {saved.completed} succeeded"
            raise Failed(f"{trial.name}: {cause}, so its figures mislead.", "failed-requests")
        for cause in _mislabelled(trial):
            raise Failed(f"{trial.name}: {cause}.", "mislabelled-run")
        for cause in _impossible(trial):
            raise Failed(f"{trial.name}: {cause}.", IMPOSSIBLE)


def check_distinct(sweep: Sweep, point: Callable[[Trial], object]) -> None:
    """The simulator may well give the same run at two points, which a real server never does."""
    seeds: dict[object, Trial] = {}
    figures: dict[object, Trial] = {}
    for trial in sweep.trials:
        if (twin := seeds.setdefault((point(trial), trial.entry.seed), trial)) is not trial:
            cause = f"{twin.name} and {trial.name} are the same point and seed: a repeated run."
            raise sweep.failure(f"{cause} Each run of a point needs its own seed.", DUPLICATED)
        saved = trial.run.saved
        identity = (trial.point and point(trial), saved.output_tps, saved.ttft_ms, saved.tpot_ms)
        if (twin := figures.setdefault(identity, trial)) is not trial:
            advice = "Give the lengths a range." if trial.point else "Run each one for itself."
            cause = f"{twin.name} and {trial.name} hold the same figures: a duplicated run."
            raise sweep.failure(f"{cause} {advice}", DUPLICATED)


def check_alike(sweep: Sweep, trials: Sequence[Trial], varied: Collection[str]) -> None:
    """Runs that are compared may differ only in their seed and in what is varied."""
    first, *others = map(_conditions, trials)
    for trial, conditions in zip(trials[1:], others, strict=True):
        for name in sorted((first.keys() & conditions.keys()) - set(varied)):
            if first[name] != conditions[name]:
                cause = f"{trials[0].name} and {trial.name} also differ in their {name[:40]}."
                raise sweep.failure(f"{cause} Change one thing at a time.", CONFOUNDED)


def provenance(sweep: Sweep) -> Finding:
    points = [trial.point for trial in sweep.trials if trial.point]
    if len(points) < len(sweep.trials):
        origins = ", ".join(sorted({_origin(trial) for trial in sweep.trials})[:4])
        note = f"From {origins}. The runs are plausible; nothing can confirm how they were made."
        if all(map(_is_simulated, sweep.trials)):
            note = f"Simulated, not measured. {note}"
        # One model may go by its name in one file, and by its path in another.
        if len({trial.run.model for trial in sweep.trials} - {None}) > 1:
            note += " They name different models: if those are not one, the runs do not compare."
        return Finding(Evidence.UNVERIFIED, note)
    requests, steps = sum(p.requests for p in points), sum(p.most_steps for p in points)
    if requests > _MOST_REQUESTS or steps > _MOST_STEPS:
        return Finding(Evidence.UNVERIFIED, "Simulated, at too great a length to be repeated.")
    finding = Finding(Evidence.RECOMPUTED, "Simulated, not measured. Every run was repeated here.")
    for trial, point in zip(sweep.trials, points, strict=True):
        if not (found := next(differences(trial.run.saved, _simulated(point)), None)):
            continue
        if not point.had_other_rules:
            cause = (
                f"the simulator does not give this {found.metric} for the inputs that it records"
            )
            raise Failed(f"{trial.name}: {cause}. Run it again, and leave it as it is.", "edited")
        note = (
            f"Simulated, not measured. {trial.name} comes from an older batchlab, whose simulator "
            "had other rules for these settings, so it cannot be repeated. To have it confirmed, "
            "run the sweep again."
        )
        finding = Finding(Evidence.UNVERIFIED, note)
    return finding


@lru_cache(maxsize=256)
def _simulated(point: Point) -> Metrics:
    return read_run(Fields(run_point(point), Source("", "the simulator"), None)).saved


def _is_simulated(trial: Trial) -> bool:
    return bool(trial.point) or trial.run.is_served or trial.entry.source == "simulator"


def _origin(trial: Trial) -> str:
    if trial.point or trial.entry.source == "simulator":
        return "the simulator"
    if trial.run.is_served:
        return "the simulated server of `batchlab serve`"
    tool = (
        "batchlab's probe" if trial.entry.source == "probe" else f"results in {trial.tool}'s form"
    )
    return f"{tool}, of {trial.run.model[:80]}" if trial.run.model else tool


def _conditions(trial: Trial) -> dict[str, Any]:
    origin = bool(trial.point), trial.run.is_served
    found = {**trial.entry.settings, "origin (simulated or real)": origin}
    if point := trial.point:
        lengths = point.prompt_tokens, point.output_tokens
        return found | point.settings._asdict() | {"profile": point.cost, "lengths": lengths}
    return found


def _mislabelled(trial: Trial) -> Iterator[str]:
    entry, run = trial.entry, trial.run
    pairs: list[tuple[str, Any, Any]] = [
        ("rate", entry.rate, run.request_rate),
        ("concurrency", entry.concurrency, run.max_concurrency),
    ]
    if point := trial.point:
        pairs += [("seed", entry.seed, point.seed)]
        pairs += [(k, entry.settings.get(k), own) for k, own in point.settings._asdict().items()]
    for name, listed, own in pairs:
        if None in (listed, own) or listed == own:
            continue
        if name != "rate" or not math.isclose(listed, own, rel_tol=0.02):
            yield f"the manifest gives its {name} as {listed}, but the file says {own}"


def _impossible(trial: Trial) -> Iterator[str]:
    entry, saved = trial.entry, trial.run.saved
    if (entry.clock_mhz or 0) > _HIGHEST_CLOCK_MHZ:
        yield f"a clock of {entry.clock_mhz:,.0f} MHz is above the limit of any hardware"
    for name, latency in saved.latencies.items():
        ranks = [value for value in latency[1:] if value is not None]
        if ranks != sorted(ranks):
            yield f"a higher percentile of its {name} is below a lower one, which is impossible"
    # GuideLLM and AIPerf leave a warm-up out of one figure and not of another.
    if trial.tool in ("vLLM", "SGLang") and saved.output_tokens and saved.duration_s:
        implied = saved.output_tokens / saved.duration_s
        if (
            saved.output_tps
            and abs(saved.output_tps / implied - 1) > 0.02 + 0.005 / saved.duration_s
        ):
            cause = (
                f"its tokens over its duration make {implied:,.0f}, so one of them is impossible"
            )
            yield f"it gives {saved.output_tps:,.0f} tokens a second, but {cause}"
    clients, tpot = entry.concurrency, saved.tpot_ms.mean or saved.tpot_ms.p50
    # The first token of a reply has no TPOT, and the mean is over requests, not tokens.
    if clients and tpot and (saved.output_tps or 0) > 2.5 * clients * 1000 / tpot:
        most = f"what {clients} clients can receive at {tpot:.3g} ms a token"
        yield f"{saved.output_tps:,.0f} tokens a second is above the limit of {most}"
    # Some tools count empty replies, and stop a request's clock late. Neither moves these.
    details = trial.run.recomputed
    if details and details.completed == saved.completed:
        for found in differences(saved, details):
            if (
                found.metric in ("TTFT", "ITL")
                and abs(found.saved / (found.recomputed or 1) - 1) > 0.1
            ):
                yield f"its summary does not follow from its requests: {found}"
