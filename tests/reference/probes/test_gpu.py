import json
import sys
from itertools import count, cycle, islice

import numpy as np
import pynvml
import pytest

from batchlab.cli._plots import device_plot
from batchlab.cli._tables import device_lines
from batchlab_reference.errors import InputError
from batchlab_reference.formats.gpu_probe import Operation, Telemetry, dump_probe, parse_probe
from batchlab_reference.probes import checks, curves, nvml
from batchlab_reference.probes.gpu import probe_gpu
from batchlab_reference.probes.sampling import SamplingRule, sample
from gpu_fakes import CPU, H100, UUID, at_rate, fake_nvml, invented, product
from support import batchlab, conforms, python

GIB = 1 << 30
PINNED = Operation("transfer", "pinned", GIB)
MEMORY = Operation("memory", "copy", GIB)
GEN3 = Telemetry(pcie_generation=3, pcie_width=16)
RISING = [product(1 << n, min(3 << n, 700)) for n in range(14)]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    out = tmp_path_factory.mktemp("probe") / "cpu.json"
    run = batchlab("probe", "gpu", "--device=cpu", "--quick", "--out", out)
    assert run.returncode == 0, run.stderr
    return out, run.stdout


def test_the_cpu_is_really_measured_and_says_what_does_not_apply(measured):
    out, text = measured
    assert conforms(json.loads(out.read_text()), "probe")
    probe = parse_probe(out.read_bytes(), "cpu.json")
    assert list(curves.matmul_curve(probe).tflops) == [1 << n for n in range(12)]
    assert curves.largest(probe, "transfer").work.variant == "memory-copy"
    assert {one.status for one in probe.skipped} == {"not-applicable"}
    assert {one.variant for one in probe.skipped} >= {"pinned", "pageable", "graph", "eager"}
    assert checks.problems(probe) == []
    assert probe.versions["numpy"] == np.__version__
    assert dump_probe(probe) == out.read_bytes()
    assert text.startswith("CPU, not a GPU")
    assert "the roofline's knee" in text
    assert "the plateau is" not in text


def test_inspect_reads_it(measured):
    out, text = measured
    assert text.startswith(batchlab("inspect", out).stdout)
    found = json.loads(batchlab("inspect", out, "--json").stdout)
    assert conforms(found, "inspection")
    assert (found["kind"], len(found["measurements"])) == ("gpu-probe", 14)


def test_a_measurement_is_not_overwritten_unasked(measured):
    out, _ = measured
    before = out.read_bytes()
    run = batchlab("probe", "gpu", "--out", out)
    assert (run.returncode, out.read_bytes()) == (2, before)
    assert "--force" in run.stderr


def test_a_baseline_and_a_plot(measured, tmp_path):
    options = "--device=cpu", "--quick", "--only=memory", f"--baseline={measured[0]}"
    run = batchlab("probe", "gpu", *options, "--out=a.json", "--plot=a.svg", cwd=tmp_path)
    assert "of 1 figures agree" in run.stdout
    assert "Matrix product" not in run.stdout
    assert "Memory and transfer" in (tmp_path / "a.svg").read_text()


def test_without_torch_cuda_is_refused_and_the_default_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="--device cuda: torch is not installed"):
        probe_gpu("cuda")
    probe = probe_gpu(only=["launch"])
    assert probe.device.kind == "cpu"
    assert probe.notes[0].startswith("No GPU was measured: torch is not installed")


@pytest.mark.parametrize("call", [{"device": "gpu"}, {"only": ["matmull"]}, {"only": []}])
def test_wrong_options_are_named(call):
    with pytest.raises(InputError, match=f"--{next(iter(call))}"):
        probe_gpu(**call)


def test_a_wrong_result_gets_no_speed(monkeypatch):
    monkeypatch.setattr(np, "copyto", lambda target, source: None)
    monkeypatch.setattr(np, "matmul", lambda left, right, out: None)
    probe = probe_gpu("cpu", quick=True, only=["matmul", "memory"])
    assert probe.measurements == ()
    assert sum(one.status == "failed" and "wrong by" in one.reason for one in probe.skipped) == 13


def test_graders_import_neither_numpy_nor_torch():
    modules = "batchlab_reference.probes.checks, batchlab_reference.probes.curves"
    run = python("-c", f"import sys, {modules}; print({{'numpy', 'torch'}} & set(sys.modules))")
    assert run.stdout == "set()\n"


@pytest.mark.parametrize(("pattern", "stopped"), [([2.0], "steady"), ([1.0, 3.0], "time-limit")])
def test_sampling_drops_the_warm_up_and_says_why_it_stopped(pattern, stopped):
    values = cycle(pattern)
    rounds = count()

    def timed(runs):
        return list(islice(values, runs)) if next(rounds) else [1000.0] * runs

    time = sample(timed, SamplingRule(0, 2, 8, 10, 0.005), clock=count().__next__)
    assert (time.median_ms, time.p75_ms, time.stopped) == (2, max(pattern), stopped)
    assert time.samples == (20 if stopped == "steady" else 80)


def test_rates_count_what_they_should():
    assert Operation("matmul", "bf16", 10, (1000, 500)).rate_in(1) == pytest.approx(0.01)
    assert Operation("memory", "copy", 10**9).rate_in(100) == pytest.approx(20)
    assert Operation("transfer", "pinned", 10**9).rate_in(100) == pytest.approx(10)
    assert Operation("launch", "graph", 32, (24, 1024)).rate_in(2) == pytest.approx(16_000)


def test_plateau_knee_and_ridge():
    probe = invented(*RISING[:-1], product(8192, 790), at_rate(MEMORY, 2800))
    curve = curves.matmul_curve(probe)
    assert (curve.plateau, curve.knee(), curve.knee(0.5), curve.levels_off) == (700, 256, 128, True)
    assert curve.share(32) == pytest.approx(96 / 700)
    assert curves.ridge(probe) == (250, 250)
    assert not curves.matmul_curve(invented(*RISING[:6])).levels_off
    assert curves.matmul_curve(probe, "fp8") is None


@pytest.mark.parametrize(
    ("measurement", "name", "sentence"),
    [
        (product(8192, 1500), H100.name, "above the dense peak of an H100, 989"),
        (product(8192, 100, "fp8"), "NVIDIA GeForce RTX 3090", "has no fp8 arithmetic"),
        (product(8192, 50_000), "NVIDIA Next", "above the dense peak of any GPU"),
        (at_rate(MEMORY, 4500), H100.name, "above the memory bandwidth of an H100"),
        (at_rate(PINNED, 17, telemetry=GEN3), H100.name, "PCIe 3.0 x16, carries: 15.76"),
        (at_rate(PINNED, 300), H100.name, "any PCIe link"),
        (product(8, 20, telemetry=Telemetry(power_w=900)), H100.name, "power limit of 700 W"),
        (product(8, 20, telemetry=Telemetry(120)), H100.name, "above 100%"),
        (product(8, 20, telemetry=Telemetry(sm_clock_mhz=3000)), H100.name, "card's highest"),
        (
            at_rate(Operation("launch", "graph", 1, (24, 8)), 1e7),
            H100.name,
            "no device runs 24 layers",
        ),
        (product(8, 20)._replace(rate=22), H100.name, "size and median time make 20"),
        (product(8, 20)._replace(error=0.5), H100.name, "the result was wrong"),
        (product(8, 20, spread=-0.1), H100.name, "not between its quartiles"),
    ],
)
def test_what_cannot_be_is_named(measurement, name, sentence):
    (found,) = checks.problems(invented(measurement, device=H100._replace(name=name)))
    assert sentence in found


@pytest.mark.parametrize(
    ("measurement", "name"),
    [
        (product(8192, 798), H100.name),
        (product(8192, 798, telemetry=Telemetry(100, 720, 1980)), H100.name),
        (product(8192, 80), "NVIDIA GeForce RTX 3090"),
        (product(8192, 300, "fp8"), "NVIDIA RTX A1000"),
        (at_rate(MEMORY, 3800), "NVIDIA H100 NVL"),
        (at_rate(PINNED, 12, telemetry=GEN3), H100.name),
        (at_rate(PINNED, 350, telemetry=GEN3), "NVIDIA GH200 480GB"),
    ],
)
def test_what_can_be_passes(measurement, name):
    assert checks.problems(invented(measurement, device=H100._replace(name=name))) == []


def test_a_cpu_cannot_pass_for_a_gpu():
    found = checks.problems(invented(product(8, 700, "fp32"), at_rate(PINNED, 12), device=CPU))
    assert "this needs a GPU" in found[0]
    assert "dense peak of any CPU" in found[1]
    assert "given 2 times" in checks.problems(invented(product(8, 20), product(8, 21)))[0]


def test_a_baseline_allows_for_the_spread():
    baseline = invented(product(1, 100), product(2, 100, spread=0.3), product(4, 100))
    now = invented(product(1, 85), product(2, 85), product(4, 104), product(8, 1))
    changes = checks.compare(now, baseline)
    assert [change.differs for change in changes] == [True, False, False]
    assert "15% slower than the baseline, where the spread allows 6%" in str(changes[0])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"format": 1', b'"format": 2', "needs a newer batchlab"),
        (b'"gpu-probe"', b'"other"', "this is not what `batchlab probe gpu"),
        (b'"rate": 20', b'"rate": "fast"', r"measurements\[\].rate is \"fast\""),
        (b'"rate": 20', b'"rate": NaN', "rate is missing"),
        (b'"median_ms"', b'"mean_ms"', "median_ms is missing"),
        (b'"TFLOPS"', b'"GFLOPS"', "should be TFLOPS"),
        (b"8192,", b"", "should hold 2 whole numbers"),
        (b'"notes": []\n}', b"", "cut short"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(old, new, cause):
    data = dump_probe(invented(product(8, 20)))
    assert old in data
    with pytest.raises(InputError, match=f"^mine.json.*{cause}"):
        parse_probe(data.replace(old, new), "mine.json")


def test_a_file_that_windows_saved_is_read():
    probe = invented(product(8, 20, telemetry=GEN3))
    text = dump_probe(probe).decode().replace("\n", "\r\n")
    assert parse_probe(text.encode("utf-16"), "mine.json") == probe


def test_a_gpu_table_and_plot_show_power_beside_utilisation(tmp_path):
    seen = Telemetry(100, 235, None, throttled_by=("power cap",))
    steps = [
        at_rate(Operation("launch", variant, 1, (24, 8)), rate)
        for variant, rate in (("graph", 3000), ("eager", 1000))
    ]
    copy = at_rate(PINNED, 12, telemetry=GEN3)
    probe = invented(*RISING[1:], product(1, 3, telemetry=seen), copy, *steps)
    text = " ".join(" ".join(device_lines(probe)).split())
    assert "100 235 N/A power cap" in text
    assert "76% of the 15.8 GB/s of its link, PCIe 3.0 x16" in text
    assert "graph time is 3.0 at a batch of 1." in text
    device_plot(probe, tmp_path / "gpu.svg")
    assert b"Utilisation and power" in (tmp_path / "gpu.svg").read_bytes()


def test_nvml_is_read_under_load_and_only_read(monkeypatch):
    called = fake_nvml(monkeypatch)
    card, busy = nvml.Card(UUID), []
    seen = card.watch(lambda: busy.append(1), 0, 0)
    assert busy
    assert seen == Telemetry(100, 235, 2400, 13_000, 55, 5, 16, ("power cap",))
    assert (card.power_limit_w, card.max_sm_clock_mhz, card.driver) == (600, 2600, "580.1")
    assert ("DeviceGetHandleByUUID", f"GPU-{UUID}") in called
    assert all(name == "Init" or "Get" in name for name, *_ in called)


def test_nvml_answers_of_na_become_none(monkeypatch):
    absent = ("EnforcedPowerLimit", "UtilizationRates", "PowerUsage", "CurrPcieLinkWidth")
    errors = {f"DeviceGet{name}": pynvml.NVML_ERROR_NOT_SUPPORTED for name in absent}
    errors["DeviceGetCurrentClocksEventReasons"] = pynvml.NVML_ERROR_FUNCTION_NOT_FOUND
    fake_nvml(monkeypatch, errors=errors)
    card = nvml.Card(UUID)
    assert card.power_limit_w is None
    expected = Telemetry(None, None, 2400, 13_000, 55, 5, None, ("hardware slowdown",))
    assert nvml.typical([card.read()]) == expected


@pytest.mark.parametrize(("gone", "degrees"), [("Temperature", 55), ("TemperatureV", 54)])
def test_the_temperature_is_read_from_old_and_new_drivers(monkeypatch, gone, degrees):
    fake_nvml(monkeypatch, errors={f"DeviceGet{gone}": pynvml.NVML_ERROR_FUNCTION_NOT_FOUND})
    assert nvml.Card(UUID).read().temperature_c == degrees


def test_nvml_may_be_absent(monkeypatch):
    fake_nvml(monkeypatch, errors={"Init": pynvml.NVML_ERROR_LIBRARY_NOT_FOUND})
    with pytest.raises(nvml.Unavailable, match="Library Not Found"):
        nvml.Card(UUID)
    called = fake_nvml(monkeypatch, errors={"DeviceGetHandleByUUID": pynvml.NVML_ERROR_NOT_FOUND})
    with pytest.raises(nvml.Unavailable, match="does not list this card"):
        nvml.Card(UUID)
    assert called[-1] == ("Shutdown",)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    with pytest.raises(nvml.Unavailable, match="not installed"):
        nvml.Card(UUID)


def test_the_throttle_bits_are_those_of_nvml():
    names = "ApplicationsClocksSetting SwPowerCap HwSlowdown SyncBoost SwThermalSlowdown"
    names += " HwThermalSlowdown HwPowerBrakeSlowdown"
    bits = [getattr(pynvml, f"nvmlClocksEventReason{name}") for name in names.split()]
    assert bits == list(nvml.THROTTLES)
