"""Stand-ins for a GPU. Their figures are invented, and prove nothing about a real card."""

from types import SimpleNamespace

import pynvml

from batchlab_reference.formats.gpu_probe import Device, Measurement, Operation, Probe, Timing

H100 = Device("cuda", "NVIDIA H100 80GB HBM3", "torch", None, "9.0", 80 << 30, 700, 1980)
CPU = Device("cpu", "Some CPU", "numpy", 1)
UUID = "0a1b2c3d-0000-1111-2222-333344445555"


def at_rate(work, rate, spread=0.01, telemetry=None):
    median = work.rate_in(1) / rate
    time = Timing(median, median * (1 - spread / 2), median * (1 + spread / 2), 20, "steady")
    return Measurement(work, rate, time, 0.0, telemetry)


def product(rows, rate, dtype="bf16", **more):
    return at_rate(Operation("matmul", dtype, rows, (8192, 8192)), rate, **more)


def invented(*measurements, device=H100):
    return Probe(device, {}, {}, "2025-01-01T00:00:00+00:00", False, measurements)


def fake_nvml(monkeypatch, **changes):
    """Replace functions of the real binding, so that a misspelt name fails. A number in
    `errors` is raised as NVML's error of that code. Gives the names that were called."""
    errors = changes.pop("errors", {})
    answers = {
        "Init": None,
        "Shutdown": None,
        "SystemGetDriverVersion": "580.1",
        "DeviceGetHandleByUUID": "handle",
        "DeviceGetEnforcedPowerLimit": 600_000,
        "DeviceGetMaxClockInfo": 2600,
        "DeviceGetUtilizationRates": SimpleNamespace(gpu=100, memory=40),
        "DeviceGetPowerUsage": 235_000,
        "DeviceGetClockInfo": lambda _, clock: 2400 if clock == pynvml.NVML_CLOCK_SM else 13_000,
        "DeviceGetTemperature": 54,
        "DeviceGetTemperatureV": 55,
        "DeviceGetCurrPcieLinkGeneration": 5,
        "DeviceGetCurrPcieLinkWidth": 16,
        "DeviceGetCurrentClocksEventReasons": pynvml.nvmlClocksEventReasonSwPowerCap,
        "DeviceGetCurrentClocksThrottleReasons": pynvml.nvmlClocksEventReasonHwSlowdown,
    } | changes
    called = []

    def answering(name):
        def answer(*arguments):
            called.append((name, *arguments))
            if name in errors:
                raise pynvml.NVMLError(errors[name])
            return answers[name](*arguments) if callable(answers[name]) else answers[name]

        return answer

    for name in answers:
        monkeypatch.setattr(pynvml, f"nvml{name}", answering(name))
    return called
