"""How a kernel is timed, whatever the device."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from batchlab_reference.formats.gpu_probe import Device, Operation, Skipped, Telemetry, Timing
from batchlab_reference.formats.text import MIB
from batchlab_reference.probes.checks import FEWEST_SAMPLES

# What torch raises for a kernel that it lacks, a shape that it does not take, or a full card.
REFUSALS = (RuntimeError, TypeError, ValueError)
CARD_IS_FULL = (
    "The card's memory is full. Stop the programs that hold it, such as a server, and try again. "
    "nvidia-smi lists them."
)

_LARGEST_ROUND = 500


class Kernel(NamedTuple):
    """An operation that is ready to run on a device."""

    work: Operation
    run: Callable[[], object]
    error: Callable[[], float]
    """How far a run's result is from an independent one. It is called after the timed runs."""


class Backend(Protocol):
    device: Device
    versions: Mapping[str, str]
    notes: list[str]

    def kernels(self, section: str) -> Iterator[Kernel | Skipped]:
        """A kernel may be used only until the next is asked for."""

    def time(self, kernel: Kernel, count: int) -> list[float]:
        """The milliseconds of each of `count` runs."""

    def watch(self, kernel: Kernel) -> Telemetry | None: ...

    def close(self) -> None: ...


class SamplingRule(NamedTuple):
    warm_up_s: float
    least_s: float
    most_s: float
    samples: int
    noise: float
    """The standard error of the median, as a share of it, at which sampling may stop."""


FULL = SamplingRule(warm_up_s=0.1, least_s=0.5, most_s=2, samples=10, noise=0.005)
QUICK = SamplingRule(warm_up_s=0.005, least_s=0.02, most_s=0.05, samples=FEWEST_SAMPLES, noise=0.02)


class GpuSettings(NamedTuple):
    rows: int = 8192
    width: int = 8192
    weights_bytes: int = 512 * MIB
    memory_bytes: int = 1024 * MIB
    transfer_bytes: int = 256 * MIB
    batch: int = 1024
    layers: int = 24
    step_width: int = 1024
    flush_bytes: int = 256 * MIB
    wake_s: float = 0.3
    settle_s: float = 1.1
    queued_s: float = 0.05
    read_s: float = 1


def sample(
    timed: Callable[[int], list[float]],
    rule: SamplingRule,
    clock: Callable[[], float] = time.perf_counter,
) -> Timing:
    """Warm up, then take rounds of samples until their median is steady or time is up."""
    start, runs = clock(), 0
    while not runs or clock() - start < rule.warm_up_s:
        runs += len(timed(min(runs + 1, _LARGEST_ROUND)))
    each_s = max((clock() - start) / runs, 1e-9)
    # Long rounds keep a GPU's queue full, so that it never waits for the host.
    count = min(max(math.ceil(rule.least_s / 4 / each_s), rule.samples), _LARGEST_ROUND)

    start = clock()
    times: list[float] = []
    while True:
        times += timed(count)
        elapsed = clock() - start
        if elapsed < rule.least_s:
            continue
        median, p25, p75 = np.percentile(times, (50, 25, 75)).tolist()
        # For normal noise, the median's standard error is 0.93 IQR / sqrt(n).
        steady = p75 - p25 <= rule.noise * median * math.sqrt(len(times))
        if steady or elapsed >= rule.most_s:
            return Timing(median, p25, p75, len(times), "steady" if steady else "time-limit")


def time_on_the_host(run: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter_ns()
        run()
        times.append((time.perf_counter_ns() - start) / 1e6)
    return times


def reason(error: Exception) -> str:
    """One line. torch, CUDA and cuBLAS each have their own words for a full card."""
    if "out of memory" in str(error) or "ALLOC_FAILED" in str(error):
        return CARD_IS_FULL
    return str(error).strip().partition("\n")[0][:200]


def doublings(largest: int) -> list[int]:
    return [1 << power for power in range(largest.bit_length())]
