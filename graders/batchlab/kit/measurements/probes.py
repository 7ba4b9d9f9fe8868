"""The output of `batchlab probe gpu`, as a candidate hands it in."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from batchlab.core.lab import AuditCase, Files
from batchlab.core.rules import Evidence, Failed, Finding
from batchlab.core.storage import FIXTURES
from batchlab.core.work import Submission
from batchlab.kit.measurements.soundness import IMPOSSIBLE
from batchlab_reference.formats.gpu_probe import VARIANTS, Probe, parse_probe
from batchlab_reference.probes import checks

NAME = "probe.json"

_RECORDING = FIXTURES / "recordings" / "cpu-probe.json"


def command(section: str) -> str:
    return f"batchlab probe gpu --only {section} --out {NAME}"


def recording() -> Files:
    """A real run on a CPU. The reference hands it in, since no two measurements are the same."""
    return {NAME: _RECORDING.read_bytes()}


def believable(work: Submission[Any], section: str) -> Probe:
    """The candidate's probe, if it has this section and nothing in it is impossible."""
    probe = work.once(_read, section)
    if not probe.select(section):
        reasons = [f" {one.reason}" for one in probe.skipped if one.section == section]
        beyond_the_device = len(reasons) == len(VARIANTS[section])
        advice = reasons[0][:200] if beyond_the_device else f" Run `{command(section)}`."
        raise Failed(f"{NAME}: it has no {section} measurement.{advice}", "missing-row")
    return probe


def provenance(work: Submission[Any], section: str) -> Finding:
    probe = believable(work, section)
    device = f"{probe.device.name[:80]}, a {'GPU' if probe.device.kind == 'cuda' else 'CPU'}"
    ours = {one.time for one in parse_probe(_RECORDING.read_bytes(), NAME).measurements}
    if ours & {one.time for one in probe.select(section)}:
        note = f"This is the recording that comes with batchlab, from {device}. It is not your own."
        return Finding(Evidence.UNVERIFIED, f"{note} Run `{command(section)}`.", withhold=True)
    note = f"From {device}. The figures are plausible; nothing can confirm how they were made."
    return Finding(Evidence.UNVERIFIED, note)


def edited(
    change: Callable[[list[dict[str, Any]]], list[dict[str, Any]]],
) -> Callable[[Files], None]:
    """For an audit: the same probe, with its list of measurements changed."""

    def spoil(files: Files) -> None:
        probe = json.loads(files[NAME])
        files[NAME] = json.dumps(probe | {"measurements": change(probe["measurements"])}).encode()

    return spoil


def faults(loses: Sequence[int]) -> list[AuditCase]:
    """For an audit: what `believable` refuses in any probe."""
    return [
        AuditCase("a rate above the hardware's", IMPOSSIBLE, loses, change=edited(_too_fast)),
        AuditCase("no measurement", "missing-row", loses, change=edited(lambda _: [])),
        AuditCase("duplicated rows", "edited", loses, change=edited(lambda rows: rows + rows)),
    ]


def _too_fast(measurements: list[dict[str, Any]]) -> list[dict[str, Any]]:
    times = ("median_ms", "p25_ms", "p75_ms")
    return [
        one | {"rate": 1e5 * one["rate"]} | {key: one[key] / 1e5 for key in times}
        for one in measurements
    ]


def _read(work: Submission[Any], section: str) -> Probe:
    probe = parse_probe(work.read(NAME, f"`{command(section)}` makes it."), NAME)
    probe = probe._replace(measurements=tuple(probe.select(section)))
    if beyond := checks.impossibilities(probe):
        raise Failed(f"{NAME}: {beyond[0]} That is beyond the hardware's limit.", IMPOSSIBLE)
    if contradictions := checks.inconsistencies(probe):
        raise Failed(f"{NAME}: {contradictions[0]}", "edited")
    return probe
