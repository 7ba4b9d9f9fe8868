"""The serving probe's runs as file names, as manifest entries and as a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from batchlab.core.storage import digest
from batchlab.core.text import columns
from batchlab.readers.manifest import Entry, Scalar
from batchlab.tools.simulation_sweep import FIGURES, spread
from batchlab_reference.simulator.arrivals import Load

Runs = Mapping[Entry, Mapping[str, Any]]

_LONGEST_PREFIX = 160
_SEVERAL_TOKENS = "Chunks carry several tokens, so ITL is the gap between chunks. Compare TPOT."


def entry(settings: Mapping[str, Scalar], load: Load, seed: int) -> Entry:
    """The name follows from the settings, the load and the seed, so calls can share a folder."""
    rate = None if load.concurrency else load.rate
    found = Entry("", seed, rate, load.concurrency, settings, "probe")
    parts = (f"{key}-{value}".lower() for key, value in sorted(found.settings.items()))
    prefix = "".join(re.sub(r"[^a-z0-9.]+", "-", part).strip("-.") + "_" for part in parts)
    if len(prefix) > _LONGEST_PREFIX:
        prefix = f"{prefix[:_LONGEST_PREFIX]}-{digest([prefix])[:8]}_"
    return replace(found, file=f"{prefix}{'-'.join(load_of(found))}_seed-{seed}.json")


def load_of(entry: Entry) -> tuple[str, str]:
    if entry.concurrency:
        return "concurrency", str(entry.concurrency)
    return "rate", repr(entry.rate).removesuffix(".0")


def by_load(runs: Runs) -> dict[tuple[str, str], list[Mapping[str, Any]]]:
    found = defaultdict(list)
    for one in sorted(runs, key=lambda one: one.concurrency or one.rate or 0):
        found[load_of(one)].append(runs[one])
    return found


def table(runs: Runs) -> Iterator[str]:
    """One row for each load, with the median over its seeds, and their range."""
    loads = by_load(runs)
    rows = [[next(iter(loads))[0], "completed", "failed", *FIGURES.values()]]
    for (_, load), documents in loads.items():
        totals = (f"{sum(one[key] for one in documents):,}" for key in ("completed", "failed"))
        figures = (spread([one[key] for one in documents]) for key in FIGURES)
        rows.append([load, *totals, *figures])
    yield from columns(rows)


def warnings(runs: Runs) -> Iterator[str]:
    errors = Counter(error for one in runs.values() for error in one["errors"] if error)
    for error, count in errors.most_common(5):
        yield f"{count:,} failed, and {'is' if count == 1 else 'are'} in no figure: {error}"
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
