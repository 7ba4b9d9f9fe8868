"""The probe's product and copy rates against Triton's `do_bench`, on the same tensors.

It needs a GPU and the `gpu` extra, whose torch brings Triton on Linux. The two take turns, with
equal warm-ups, because a card at its power limit slows down as it heats. It exits 1 beyond 3%.
"""

import sys
from contextlib import closing
from statistics import median

import torch

from batchlab_reference.formats.gpu_probe import Skipped
from batchlab_reference.probes.gpu import measure_kernel
from batchlab_reference.probes.sampling import FULL, GpuSettings
from batchlab_reference.probes.torch_backend import TorchBackend

ROWS = (1, 32, 256, 2048, 8192)
ROUNDS = 3
TARGET = 0.03


class Unwatched(TorchBackend):
    def watch(self, kernel):
        """Seconds of load after each of our turns would heat the card for Triton's."""


def compare(backend, kernel, do_bench):
    durations = {"warmup": 1000 * FULL.warm_up_s, "rep": 1000 * FULL.least_s}
    ours, theirs = [], []
    for _ in range(ROUNDS):
        found = measure_kernel(backend, kernel, FULL)
        if isinstance(found, Skipped):
            sys.exit(found.reason)
        ours.append(found.rate)
        theirs.append(kernel.work.rate_in(do_bench(kernel.run, **durations, return_mode="median")))
    gap = median(ours) / median(theirs) - 1
    print(f"{kernel.work!s:42}{median(ours):10.2f}{median(theirs):10.2f} {found.unit:7}{gap:+8.1%}")
    return gap


def main():
    if not torch.cuda.is_available():
        sys.exit("This needs a GPU, and torch sees none.")
    from triton.testing import do_bench

    gaps = []
    with closing(Unwatched("cuda", quick=False, settings=GpuSettings())) as backend:
        print(backend.device.name, backend.versions)
        print(f"{'':42}{'batchlab':>10}{'do_bench':>10}")
        for section in ("matmul", "memory", "transfer"):
            for kernel in backend.kernels(section):
                if isinstance(kernel, Skipped):
                    print(f"{kernel.variant}: {kernel.status}. {kernel.reason}")
                elif section != "matmul" or kernel.work.size in ROWS:
                    gaps.append(abs(compare(backend, kernel, do_bench)))
    print(f"Largest difference: {max(gaps):.1%}. The target is {TARGET:.0%}.")
    sys.exit(max(gaps) > TARGET)


if __name__ == "__main__":
    main()
