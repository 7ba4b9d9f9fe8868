"""One CPU core, measured with NumPy.

NumPy copies on one core, so products are held to one too: a roofline needs both from the same
hardware. BLAS threads also spin while they wait for each other, which ruins timings on a busy host.
"""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from batchlab_reference.formats.gpu_probe import VARIANTS, Device, Operation, Skipped
from batchlab_reference.formats.text import MIB
from batchlab_reference.probes import machine
from batchlab_reference.probes.sampling import Kernel, doublings, time_on_the_host

_Matrix = NDArray[np.float32]
_WIDTH = 1024


class NumpyBackend:
    def __init__(self, quick: bool) -> None:
        blas = ThreadpoolController().select(user_api="blas")
        self._limit = blas.limit(limits=1)
        self.device = Device("cpu", machine.cpu_name(), "numpy", threads=1 if len(blas) else None)
        self.versions: Mapping[str, str] = machine.versions("numpy")
        self.notes = ["A CPU reports no utilisation, power or clocks."]
        self._rows = doublings(2048 if quick else 8192)
        self._bytes = (128 if quick else 512) * MIB
        self._random = np.random.default_rng(0)

    def kernels(self, section: str) -> Iterator[Kernel | Skipped]:
        if section == "matmul":
            yield from self._products()
            yield from _absent(section, ("bf16", "fp8", "fp4"), "NumPy has no such type.")
        elif section == "memory":
            yield self._copy(Operation(section, "copy", self._bytes))
        elif section == "transfer":
            yield self._copy(Operation(section, "memory-copy", self._bytes))
            reason = "There is no device to copy to. A copy within memory stands in."
            yield from _absent(section, ("pinned", "pageable"), reason)
        else:
            yield from _absent(section, VARIANTS[section], "A CPU launches no kernels.")

    def time(self, kernel: Kernel, count: int) -> list[float]:
        return time_on_the_host(kernel.run, count)

    def watch(self, kernel: Kernel) -> None:
        return None

    def close(self) -> None:
        self._limit.restore_original_limits()

    def _products(self) -> Iterator[Kernel]:
        weight = self._random.standard_normal((_WIDTH, _WIDTH), dtype=np.float32)
        inputs = self._random.standard_normal((self._rows[-1], _WIDTH), dtype=np.float32)
        # Like a model's experts, the weights together are too large for the cache.
        weights = cycle([weight.copy() for _ in range(self._bytes // weight.nbytes)])
        for rows in self._rows:
            yield _product(inputs[:rows], weight, weights)

    def _copy(self, work: Operation) -> Kernel:
        source = self._random.bit_generator.random_raw(work.size // 8)
        target = np.empty_like(source)
        return Kernel(
            work, lambda: np.copyto(target, source), lambda: float(np.mean(source != target))
        )


def _product(inputs: _Matrix, weight: _Matrix, copies: Iterator[_Matrix]) -> Kernel:
    result = np.zeros((len(inputs), _WIDTH), dtype=np.float32)

    def error() -> float:
        # Freivalds' check covers every entry at the cost of three products with a vector.
        vector = np.random.default_rng(1).standard_normal((_WIDTH, 4))
        expected = inputs @ (weight @ vector)
        return float(np.linalg.norm(result @ vector - expected) / np.linalg.norm(expected))

    work = Operation("matmul", "fp32", len(inputs), weight.shape)
    return Kernel(work, lambda: np.matmul(inputs, next(copies), out=result), error)


def _absent(section: str, variants: tuple[str, ...], reason: str) -> list[Skipped]:
    return [Skipped(section, variant, "not-applicable", reason) for variant in variants]
