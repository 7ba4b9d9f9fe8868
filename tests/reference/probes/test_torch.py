"""The torch back end on CPU tensors, behind a stand-in for CUDA."""

import json
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from time import perf_counter
from types import SimpleNamespace

import pynvml
import pytest

from batchlab.cli._tables import device_lines
from batchlab_reference.errors import InputError
from batchlab_reference.formats.gpu_probe import dump_probe
from batchlab_reference.probes import checks, gpu
from batchlab_reference.probes.sampling import CARD_IS_FULL, GpuSettings, SamplingRule
from extras import missing
from gpu_fakes import UUID, fake_nvml
from support import conforms

SMALL = GpuSettings(32, 64, 1 << 14, 1 << 12, 1 << 12, 2, 3, 32, 1024, 0.001, 0, 0.001, 0)
FEW_SAMPLES = SamplingRule(0, 0, 0, 5, 1)
probe_gpu = partial(gpu.probe_gpu, rule=FEW_SAMPLES, settings=SMALL)


@pytest.fixture(autouse=True)
def torch():
    if not find_spec("torch"):
        missing("torch is not installed: it comes with the `gpu` extra")
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture
def card(torch, monkeypatch):
    """CUDA's tensors land on the CPU, its events read the host's clock, and its graphs record."""
    card = SimpleNamespace(name="Fake", major=9, minor=0, total_memory=1 << 30, uuid=UUID)
    card.pinned, card.replays = [], True

    class OnTheCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = dict(kwargs or {})
            if "pin_memory" in kwargs:
                card.pinned.append(kwargs.pop("pin_memory"))
            kwargs.pop("device", None)
            return function(*args, **kwargs)

    class Graph(torch.overrides.TorchFunctionMode):
        def __init__(self):
            self.calls = []

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor):
                self.calls.append((result, function, args, kwargs or {}))
            return result

        def replay(self):
            for result, function, args, kwargs in self.calls * card.replays:
                result.copy_(function(*args, **kwargs))

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self):
            self.at = perf_counter()

        def elapsed_time(self, end):
            return 1000 * (end.at - self.at)

    stream = SimpleNamespace(wait_stream=lambda other: None)
    for name, value in {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "set_device": lambda index: None,
        "get_device_properties": lambda index: card,
        "synchronize": lambda: None,
        "Event": Event,
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "CUDAGraph": Graph,
        "graph": lambda graph: graph,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    fake_nvml(monkeypatch)
    with OnTheCpu():
        yield card


def statuses(probe):
    return {one.variant: one.status for one in probe.skipped}


def test_every_section_gives_right_results(card):
    probe = probe_gpu("cuda", quick=True)
    assert {one.work.variant for one in probe.measurements} >= {"bf16", "copy", "eager"}
    assert [one.work.size for one in probe.select("matmul", "bf16")] == [1, 2, 4, 8, 16, 32]
    assert all(0 < one.error < 0.02 for one in probe.select("matmul") + probe.select("launch"))
    assert "failed" not in statuses(probe).values()
    assert checks.problems(probe) == []


def test_the_gpu_branches(card):
    probe = probe_gpu("cuda", quick=True)
    assert conforms(json.loads(dump_probe(probe)), "probe")
    assert probe.device[:3] == ("cuda", "Fake", "torch")
    assert (probe.device.power_limit_w, probe.versions["driver"]) == (600, "580.1")
    assert statuses(probe) == {"fp4": "unsupported"}
    assert probe.variants("matmul") == ["bf16", "fp8"]
    assert probe.variants("launch") == ["graph", "eager"]
    assert card.pinned == [True, False]
    watched = [one for one in probe.measurements if one.telemetry]
    assert [one.work[1:3] for one in watched] == [("bf16", 32), ("pinned", 4096)]
    assert watched[0].telemetry[:2] == (100, 235)
    assert checks.problems(probe) == []
    assert "PCIe 5.0 x16" in "\n".join(device_lines(probe))


def test_a_full_run_reads_nvml_beside_every_figure(card):
    assert all(one.telemetry for one in probe_gpu().measurements)


def test_an_old_card_without_nvml(card, monkeypatch):
    card.major = 7
    fake_nvml(monkeypatch, errors={"Init": pynvml.NVML_ERROR_LIBRARY_NOT_FOUND})
    probe = probe_gpu(quick=True, only=["matmul"])
    assert probe.variants("matmul") == ["fp16"]
    assert statuses(probe) == dict.fromkeys(("bf16", "fp8", "fp4"), "unsupported")
    assert "NVML did not start" in probe.notes[0]


def test_a_graph_that_does_nothing_is_caught(card):
    card.replays = False
    probe = probe_gpu(quick=True, only=["launch"])
    assert (probe.variants("launch"), statuses(probe)) == (["eager"], {"graph": "failed"})


def test_a_missing_kernel_and_a_full_card_cost_only_their_own_figures(card, torch, monkeypatch):
    def raising(error):
        def function(*arguments, **keywords):
            raise error

        return function

    monkeypatch.setattr(torch, "_scaled_mm", raising(RuntimeError("NOT_SUPPORTED\nat length")))
    monkeypatch.setattr(torch, "zeros_like", raising(torch.OutOfMemoryError("out of memory")))
    probe = probe_gpu(quick=True, only=["matmul", "memory"])
    assert probe.variants("matmul") == ["bf16"]
    assert probe.skipped[0][1:] == ("fp8", "failed", "torch says: NOT_SUPPORTED")
    assert probe.skipped[-1][1:] == ("copy", "failed", CARD_IS_FULL)


@pytest.mark.parametrize("first_to_fail", ["ones", "empty"])
@pytest.mark.parametrize("device", [None, "cuda"])
def test_a_card_that_is_full_from_the_start(card, torch, monkeypatch, first_to_fail, device):
    def allocate(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 256.00 MiB")

    monkeypatch.setattr(torch, first_to_fail, allocate)
    with pytest.raises(InputError, match="The card's memory is full"):
        probe_gpu(device)


@pytest.mark.parametrize(
    ("major", "error", "advice"),
    [
        (7, "no kernel image is available", r"capability is 7.0. Install .* CUDA 12.6"),
        (12, "no kernel image is available", "capability is 12.0. Install .* a newer CUDA"),
        (9, "device busy", r"cannot run a kernel on cuda:0 \(CUDA error: device busy\)"),
    ],
)
def test_a_card_that_runs_no_kernel_is_explained(card, torch, monkeypatch, major, error, advice):
    def launch(*_, **__):
        raise RuntimeError(f"CUDA error: {error}\nFor debugging, and so on")

    card.major = major
    monkeypatch.setattr(torch, "ones", launch)
    with pytest.raises(InputError, match=advice):
        probe_gpu("cuda")


def test_cuda_never_falls_back(card, torch, monkeypatch):
    with pytest.raises(InputError, match="the last GPU that torch sees is cuda:0"):
        probe_gpu("cuda:1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="torch sees no GPU"):
        probe_gpu("cuda")


@pytest.mark.parametrize("dtype", ["fp8", "fp4"])
@pytest.mark.parametrize("rows", [1, 256])
def test_narrow_products_meet_torchs_rules_for_cuda(torch, monkeypatch, dtype, rows):
    """On the meta device torch checks layouts and scales as for CUDA, and computes nothing."""
    from batchlab_reference.probes.torch_work import Products

    def on_meta(*tensors, multiply=torch._scaled_mm, **keywords):
        alike = (
            torch.empty_strided(one.shape, one.stride(), dtype=one.dtype, device="meta")
            for one in tensors
        )
        return multiply(*alike, **keywords)

    monkeypatch.setattr(torch, "_scaled_mm", on_meta)
    result = Products(dtype, 256, 512, 0, torch.device("cpu")).kernel(rows).run()
    assert (result.shape, result.dtype) == ((rows, 512), torch.bfloat16)


def test_fp4_bytes_stand_for_their_values(torch):
    from batchlab_reference.probes.torch_work import random_matrix

    def value(code):
        sign, exponent, mantissa = code >> 3, code >> 1 & 3, code & 1
        size = (1 + mantissa / 2) * 2 ** (exponent - 1) if exponent else mantissa / 2
        return (-1) ** sign * size

    stored, values = random_matrix(1, 1024, "fp4", torch.device("cpu"))
    codes = [code for byte in stored[0].tolist() for code in (byte & 15, byte >> 4)]
    assert values[0].tolist() == [0.5 * value(code) for code in codes]
