"""A GPU, measured with torch and NVML."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import torch

from batchlab_reference.formats.gpu_probe import Device, Operation, Skipped, Telemetry
from batchlab_reference.probes import machine, nvml, torch_work
from batchlab_reference.probes.sampling import (
    CARD_IS_FULL,
    REFUSALS,
    GpuSettings,
    Kernel,
    doublings,
    reason,
    time_on_the_host,
)

_LEAST_CAPABILITY = {"fp8": (8, 9), "fp4": (10, 0)}


class TorchBackend:
    def __init__(self, device: str, quick: bool, settings: GpuSettings) -> None:
        self._where, self._quick, self._settings = torch.device(device), quick, settings
        torch.cuda.set_device(index := self._where.index or 0)
        torch.manual_seed(0)
        card = torch.cuda.get_device_properties(index)
        self._capability = card.major, card.minor
        # Before Ampere, tensor cores take fp16 only.
        self._half = "fp16" if self._capability < (8, 0) else "bf16"
        self._flush = torch.empty(settings.flush_bytes // 4, dtype=torch.int32, device=self._where)
        # An idle card takes longer to raise its clocks than a quick run's warm-up lasts.
        awake_at = time.perf_counter() + settings.wake_s
        while time.perf_counter() < awake_at:
            self._flush.zero_()
            torch.cuda.synchronize()
        self.device = Device(
            "cuda", card.name, "torch", None, f"{card.major}.{card.minor}", card.total_memory
        )
        self.versions: Mapping[str, str] = machine.versions("torch", "nvidia-ml-py") | {
            "cuda": str(torch.version.cuda)
        }
        self.notes: list[str] = []
        self._card = self._open_nvml(str(card.uuid))

    def kernels(self, section: str) -> Iterator[Kernel | Skipped]:
        sizes = self._settings
        if section == "matmul":
            if self._half != "bf16":
                yield Skipped(section, "bf16", "unsupported", "It needs compute capability 8.0.")
            for dtype in (self._half, *_LEAST_CAPABILITY):
                yield from self._products(dtype)
        elif section == "memory":
            yield self._copy(Operation(section, "copy", sizes.memory_bytes))
        elif section == "transfer":
            for variant in ("pinned", "pageable"):
                yield self._copy(Operation(section, variant, sizes.transfer_bytes))
        else:
            yield from self._steps()

    def time(self, kernel: Kernel, count: int) -> list[float]:
        """A step and a transfer are timed on the host, because its share of them is the point."""
        if kernel.work.section in ("launch", "transfer"):
            torch.cuda.synchronize()
            return time_on_the_host(partial(self._run, kernel, 1), count)
        events = [(_event(), _event()) for _ in range(count)]
        for start, end in events:
            # This empties the L2, and keeps the card busy while the host queues what follows.
            self._flush.zero_()
            start.record()
            kernel.run()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in events]

    def watch(self, kernel: Kernel) -> Telemetry | None:
        if self._card is None or (self._quick and not self._is_always_watched(kernel.work)):
            return None
        count = 1
        if kernel.work.section != "launch":
            start = time.perf_counter()
            self._run(kernel, 3)
            count = max(int(3 * self._settings.queued_s / (time.perf_counter() - start)), 1)
        read_s = self._settings.read_s / (5 if self._quick else 1)
        return self._card.watch(partial(self._run, kernel, count), self._settings.settle_s, read_s)

    def close(self) -> None:
        if self._card:
            self._card.close()

    def _open_nvml(self, uuid: str) -> nvml.Card | None:
        try:
            card = nvml.Card(uuid)
        except nvml.Unavailable as error:
            self.notes.append(f"There is no utilisation, power, clock or link: {error}.")
            return None
        self.versions = {**self.versions, "driver": str(card.driver)}
        self.device = self.device._replace(
            power_limit_w=card.power_limit_w, max_sm_clock_mhz=card.max_sm_clock_mhz
        )
        if self._quick:
            self.notes.append("A reading takes over a second, so a quick run has only a few.")
        return card

    def _products(self, dtype: str) -> Iterator[Kernel | Skipped]:
        least, sizes = _LEAST_CAPABILITY.get(dtype, (0, 0)), self._settings
        if self._capability < least:
            needs = f"It needs compute capability {least[0]}.{least[1]}."
            yield Skipped("matmul", dtype, "unsupported", needs)
            return
        if dtype == "fp4" and not hasattr(torch, "float4_e2m1fn_x2"):
            yield Skipped("matmul", dtype, "unsupported", "This release of torch has no such type.")
            return
        try:
            products = torch_work.Products(
                dtype, sizes.rows, sizes.width, sizes.weights_bytes, self._where
            )
        except REFUSALS as error:
            yield _refused("matmul", dtype, error)
            return
        for rows in doublings(sizes.rows):
            yield self._tried("matmul", dtype, partial(products.kernel, rows))

    def _copy(self, work: Operation) -> Kernel | Skipped:
        return self._tried(work.section, work.variant, partial(torch_work.copy, work, self._where))

    def _steps(self) -> Iterator[Kernel | Skipped]:
        sizes = self._settings
        try:
            steps = torch_work.Steps(sizes.layers, sizes.step_width, self._half, self._where)
        except REFUSALS as error:
            yield _refused("launch", "eager", error)
            return
        # Graphs come last, because a capture that fails can leave the device unusable.
        for variant in ("eager", "graph"):
            for batch in doublings(sizes.batch):
                yield self._tried("launch", variant, partial(steps.kernel, variant, batch))

    def _tried(self, section: str, variant: str, make: Callable[[], Kernel]) -> Kernel | Skipped:
        """Only a run tells whether this card, driver and torch together have the kernel."""
        try:
            self._run(kernel := make(), 1)
        except REFUSALS as error:
            return _refused(section, variant, error)
        return kernel

    def _is_always_watched(self, work: Operation) -> bool:
        """Whether a quick run reads NVML here: at a decode's batch, the plateau and the link."""
        at_an_end = work.variant == self._half and work.size in (32, self._settings.rows)
        return at_an_end or work.variant == "pinned"

    def _run(self, kernel: Kernel, count: int) -> None:
        for _ in range(count):
            kernel.run()
        torch.cuda.synchronize()


def _event() -> "torch.cuda.Event":
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]


def _refused(section: str, variant: str, error: Exception) -> Skipped:
    """A card that gets this far has the type. Only for FP4 may torch still lack its kernel."""
    if (said := reason(error)) == CARD_IS_FULL:
        return Skipped(section, variant, "failed", said)
    return Skipped(
        section, variant, "unsupported" if variant == "fp4" else "failed", f"torch says: {said}"
    )
