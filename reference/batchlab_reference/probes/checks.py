"""Whether a device's measurements can be believed. Each objection is a plain sentence.

These catch slips and careless edits. A file that was invented with care passes them.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from batchlab_reference.formats.gpu_probe import Device, Measurement, Operation, Probe
from batchlab_reference.probes.hardware import link_gbps, peaks_of, uses_pcie

FEWEST_SAMPLES = 5
BASELINE_TOLERANCE = 0.05
NOISY_SPREAD = 0.25

# Cards boost above the clock of their data sheet, and overshoot their power limit for a moment.
_HEADROOM = 1.2
# A laptop raises its card's limit under load, after the probe has read it.
_BOOST_W = 25
_ROUNDING = 0.01
_FASTEST_PCIE_GBPS = 128
_SHORTEST_KERNEL_MS = 0.0001
# An output in bf16 is rounded to 8 bits, and a step rounds in every layer.
_LARGEST_ERROR = {"matmul": 0.02, "memory": 0.0, "transfer": 0.0, "launch": 0.1}
_ONLY_ON_A_GPU = ("pinned", "pageable", "graph")


class Change(NamedTuple):
    """One rate against the baseline's. `change` and `allowed` are shares of the baseline."""

    work: Operation
    change: float
    allowed: float

    @property
    def differs(self) -> bool:
        return abs(self.change) > self.allowed

    def __str__(self) -> str:
        way = "faster" if self.change > 0 else "slower"
        return (
            f"{self.work} is {abs(self.change):.0%} {way} than the baseline, "
            f"where the spread allows {self.allowed:.0%}."
        )


def problems(probe: Probe) -> list[str]:
    return inconsistencies(probe) + impossibilities(probe)


def is_verified(work: Operation, error: float) -> bool:
    return error <= _LARGEST_ERROR[work.section]


def inconsistencies(probe: Probe) -> list[str]:
    """Where the file contradicts itself."""
    found = [
        f"{one.work}: {cause}."
        for one in probe.measurements
        for cause in _contradictions(one, probe.device)
    ]
    counts = Counter(one.work._replace(shape=()) for one in probe.measurements)
    found += [f"{work} is given {count} times." for work, count in counts.items() if count > 1]
    for dtype in probe.variants("matmul"):
        if len({one.work.shape for one in probe.select("matmul", dtype)}) > 1:
            found.append(f"The {dtype} products have weights of several shapes, so are no curve.")
    if probe.device.kind == "cuda" and probe.device.backend == "numpy":
        found.append("The device is a GPU, but the back end is NumPy, which cannot use one.")
    return found


def impossibilities(probe: Probe) -> list[str]:
    """Where a figure is beyond the hardware. The bounds are loose for a CPU or an unknown card."""
    return [
        f"{one.work}: {cause}."
        for one in probe.measurements
        for check in (_rate_excesses, _telemetry_excesses)
        for cause in check(one, probe.device)
    ]


def compare(probe: Probe, baseline: Probe, tolerance: float = BASELINE_TOLERANCE) -> list[Change]:
    """Compare the operations that both measured. Each side's spread widens the tolerance."""
    before = {one.work: one for one in baseline.measurements}
    # From a quartile to the median is half of the spread.
    return [
        Change(
            new.work, new.rate / old.rate - 1, tolerance + (old.time.spread + new.time.spread) / 2
        )
        for new in probe.measurements
        if (old := before.get(new.work))
    ]


def _contradictions(one: Measurement, device: Device) -> Iterator[str]:
    time, implied = one.time, one.work.rate_in(one.time.median_ms)
    if abs(one.rate / implied - 1) > _ROUNDING:
        yield (
            f"the rate is given as {_figure(one.rate)} {one.unit}, "
            f"but its size and median time make {_figure(implied)}"
        )
    if not time.p25_ms <= time.median_ms <= time.p75_ms:
        yield "the median time is not between its quartiles"
    if time.samples < FEWEST_SAMPLES:
        yield f"the probe takes at least {FEWEST_SAMPLES} samples, and this has {time.samples}"
    if not is_verified(one.work, one.error):
        yield f"the result was wrong by {one.error:.2%}, so its speed means nothing"
    if device.kind == "cpu" and (one.work.variant in _ONLY_ON_A_GPU or one.telemetry):
        yield "this needs a GPU, but the device is a CPU"
    if device.kind == "cuda" and one.work.variant == "memory-copy":
        yield "this stands in for a transfer on a CPU, but the device is a GPU"


def _rate_excesses(one: Measurement, device: Device) -> Iterator[str]:
    peaks, work = peaks_of(device), one.work
    rate = f"{_figure(one.rate)} {one.unit}"
    if work.section == "matmul":
        if (peak := peaks.tflops.get(work.variant)) is None:
            yield f"{peaks.name} has no {work.variant} arithmetic"
        elif one.rate > _HEADROOM * peak:
            yield f"{rate} is above the dense peak of {peaks.name}, {peak:,g}"
    elif work.section == "launch":
        if one.time.median_ms < _SHORTEST_KERNEL_MS * work.shape[0]:
            yield f"no device runs {work.shape[0]} layers in {_figure(one.time.median_ms)} ms"
    elif work.section == "transfer" and uses_pcie(device):
        link, seen = link_gbps(device, one.telemetry), one.telemetry
        if link and seen and one.rate > link:
            name = f"PCIe {seen.pcie_generation}.0 x{seen.pcie_width}"
            yield f"{rate} is above what its link, {name}, carries: {_figure(link)}"
        elif one.rate > _FASTEST_PCIE_GBPS:
            yield f"{rate} is above what any PCIe link carries, {_FASTEST_PCIE_GBPS}"
    elif one.rate > _HEADROOM * peaks.memory_gbps:
        yield f"{rate} is above the memory bandwidth of {peaks.name}, {peaks.memory_gbps:,g}"


def _telemetry_excesses(one: Measurement, device: Device) -> Iterator[str]:
    if (seen := one.telemetry) is None:
        return
    if (seen.utilization_pct or 0) > 100:
        yield f"a utilisation of {seen.utilization_pct:g}% is above 100%"
    watts = device.power_limit_w or peaks_of(device).watts
    if (seen.power_w or 0) > _HEADROOM * watts + _BOOST_W:
        yield f"{seen.power_w:,.0f} W is above the power limit of {watts:,.0f} W"
    top = device.max_sm_clock_mhz
    if top and (seen.sm_clock_mhz or 0) > _HEADROOM * top:
        yield f"a clock of {seen.sm_clock_mhz:,.0f} MHz is above the card's highest, {top:,.0f}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
