"""What a device's measurements show: the plateau and knee of a product, and the roofline."""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from batchlab_reference.formats.gpu_probe import Measurement, Probe

KNEE_SHARE = 0.8
WEIGHT_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "fp4": 0.5}


class Curve(NamedTuple):
    """The rate of a matrix product against its rows."""

    dtype: str
    tflops: Mapping[int, float]
    """The keys are rows, in rising order."""

    @property
    def plateau(self) -> float:
        """The median of the three highest rates, so that one lucky point does not set it."""
        return median(sorted(self.tflops.values())[-3:])

    def share(self, rows: int) -> float:
        """The rate at these rows, as a share of the plateau."""
        return self.tflops[rows] / self.plateau

    def knee(self, share: float = KNEE_SHARE) -> int:
        """The fewest rows that reach this share of the plateau."""
        return next(rows for rows in self.tflops if self.share(rows) >= min(share, 1))

    @property
    def levels_off(self) -> bool:
        """False when the last doubling still gained much, so the real plateau lies higher."""
        *others, last = self.tflops.values()
        return bool(others) and last <= max(others) / KNEE_SHARE


def matmul_curve(probe: Probe, dtype: str | None = None) -> Curve | None:
    """The default is the widest type: bf16 or fp16 on a GPU, and fp32 on a CPU."""
    dtype = dtype or next(iter(probe.variants("matmul")), "")
    rates = {one.work.size: one.rate for one in probe.select("matmul", dtype)}
    return Curve(dtype, rates) if rates else None


def largest(probe: Probe, section: str, variant: str | None = None) -> Measurement | None:
    """The copy of the largest buffer. No cache holds it, so it shows the bandwidth.

    The default transfer is the pinned one on a GPU, and the memory copy on a CPU.
    """
    found = probe.select(section, variant or next(iter(probe.variants(section)), ""))
    return found[-1] if found else None


def ridge(probe: Probe, dtype: str | None = None) -> tuple[float, float] | None:
    """The roofline's knee, in FLOP a byte and in rows. Below it, memory limits a product."""
    curve, memory = matmul_curve(probe, dtype), largest(probe, "memory")
    if curve is None or memory is None:
        return None
    flop_per_byte = 1000 * curve.plateau / memory.rate
    return flop_per_byte, flop_per_byte * WEIGHT_BYTES[curve.dtype] / 2


def eager_over_graph(probe: Probe) -> dict[int, float]:
    """How many times longer a step takes without a graph, by batch."""
    graph = {one.work.size: one.time.median_ms for one in probe.select("launch", "graph")}
    return {
        one.work.size: one.time.median_ms / graph[one.work.size]
        for one in probe.select("launch", "eager")
        if one.work.size in graph
    }
