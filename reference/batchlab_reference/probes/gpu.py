"""`batchlab probe gpu` as a function."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import partial

from batchlab_reference.errors import InputError
from batchlab_reference.formats.gpu_probe import SECTIONS, Measurement, Operation, Probe, Skipped
from batchlab_reference.probes import machine, sampling
from batchlab_reference.probes.checks import is_verified
from batchlab_reference.probes.sampling import Backend, GpuSettings, Kernel, SamplingRule


def probe_gpu(
    device: str | None = None,
    *,
    quick: bool = False,
    only: Collection[str] = SECTIONS,
    on_start: Callable[[Operation], object] = lambda work: None,
    rule: SamplingRule | None = None,
    settings: GpuSettings | None = None,
) -> Probe:
    """`device` is cpu, cuda or cuda:N. None takes a GPU if there is one, and else the CPU."""
    if not only or not set(only) <= set(SECTIONS):
        raise InputError("--only", f"choose among {', '.join(SECTIONS)}, with commas between.")
    host, created = machine.describe(), machine.now()
    rule = rule or (sampling.QUICK if quick else sampling.FULL)
    with closing(_open(device, quick, settings or GpuSettings())) as backend:
        found = list(measure(backend, rule, only, on_start))
    measurements = tuple(one for one in found if isinstance(one, Measurement))
    skipped = tuple(dict.fromkeys(one for one in found if isinstance(one, Skipped)))
    notes = tuple(backend.notes)
    return Probe(
        backend.device, host, backend.versions, created, quick, measurements, skipped, notes
    )


def measure(
    backend: Backend,
    rule: SamplingRule,
    only: Collection[str],
    on_start: Callable[[Operation], object],
) -> Iterator[Measurement | Skipped]:
    for section in filter(only.__contains__, SECTIONS):
        for kernel in backend.kernels(section):
            if isinstance(kernel, Skipped):
                yield kernel
                continue
            on_start(kernel.work)
            yield measure_kernel(backend, kernel, rule)
            # Its buffers must go before the next kernel takes its own.
            del kernel


def measure_kernel(backend: Backend, kernel: Kernel, rule: SamplingRule) -> Measurement | Skipped:
    """A failure is recorded, so that it does not cost the rest of the run."""
    work = kernel.work
    try:
        time = sampling.sample(partial(backend.time, kernel), rule)
        if is_verified(work, error := kernel.error()):
            return Measurement(
                work, work.rate_in(time.median_ms), time, error, backend.watch(kernel)
            )
        cause = f"the result was wrong by {error:.2%}, so no speed is given."
    except sampling.REFUSALS as failure:
        cause = sampling.reason(failure)
    return Skipped(work.section, work.variant, "failed", f"In {work}: {cause}")


def _open(device: str | None, quick: bool, settings: GpuSettings) -> Backend:
    if not (asked := re.fullmatch(r"cpu|cuda(?::(0|[1-9][0-9]?))?", device or "cuda")):
        raise InputError("--device", f"{device!r} is none of cpu, cuda and cuda:N.")
    obstacle = None if device == "cpu" else _obstacle(int(asked[1] or 0))
    if device != "cpu" and not obstacle:
        from batchlab_reference.probes.torch_backend import TorchBackend

        try:
            return TorchBackend(asked[0], quick, settings)
        except RuntimeError as error:
            raise InputError(asked[0], sampling.reason(error)) from None
    if device and obstacle:
        raise InputError(f"--device {device}", f"{obstacle} `--device cpu` measures the CPU.")
    from batchlab_reference.probes.numpy_backend import NumpyBackend

    backend = NumpyBackend(quick)
    if obstacle:
        backend.notes.insert(0, f"No GPU was measured: {obstacle}")
    return backend


def _obstacle(index: int) -> str | None:
    try:
        import torch
    except (ImportError, OSError) as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        cause = "is not installed" if missing else f"does not load ({error})"
        return f'torch {cause}. In a clone, `pip install ".[gpu]"` installs it.'
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"torch {torch.__version__} was built without CUDA."
    if not torch.cuda.is_available():
        return "torch sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    if index >= (count := torch.cuda.device_count()):
        return f"the last GPU that torch sees is cuda:{count - 1}."
    try:
        # torch sees cards that it has no kernels for, and only a launch tells.
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        if (said := sampling.reason(error)) == sampling.CARD_IS_FULL:
            # The card works, so measuring the CPU in its place would only hide the cause.
            raise InputError(f"cuda:{index}", said) from None
        if "no kernel image" not in said:
            return f"torch cannot run a kernel on cuda:{index} ({said})."
        card = torch.cuda.get_device_properties(index)
        # CUDA 13 dropped the cards before Turing, and so did torch 2.11's build for CUDA 12.8.
        build = "CUDA 12.6 (cu126)" if (card.major, card.minor) < (7, 5) else "a newer CUDA"
        return (
            f"torch {torch.__version__} has no kernels for the {card.name}, whose compute "
            f"capability is {card.major}.{card.minor}. Install torch's build for {build}."
        )
    return None
