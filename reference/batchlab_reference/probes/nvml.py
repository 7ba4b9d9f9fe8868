"""A card's utilisation, power, clocks and link. It only reads, and any answer may be missing."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import median_low
from typing import Any

from batchlab_reference.formats.gpu_probe import Telemetry

# NVML's nvmlClocksEventReason bits, without those for an idle card and a display.
THROTTLES = {
    0x02: "clock setting",
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x10: "sync boost",
    0x20: "heat",
    0x40: "hardware heat",
    0x80: "power brake",
}
_BETWEEN_READINGS_S = 0.1


class Unavailable(Exception):
    pass


class Card:
    def __init__(self, uuid: str) -> None:
        """The card is found by UUID, because CUDA and NVML number cards differently."""
        try:
            import pynvml
        except ImportError:
            raise Unavailable("nvidia-ml-py is not installed") from None
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise Unavailable(f"NVML did not start ({error})") from None
        names = (f"{kind}-{uuid.removeprefix('GPU-')}" for kind in ("GPU", "MIG"))
        handles = (self._call("nvmlDeviceGetHandleByUUID", name) for name in names)
        self._handle = next((handle for handle in handles if handle is not None), None)
        if self._handle is None:
            self.close()
            raise Unavailable("NVML does not list this card")
        self.driver: str | None = self._call("nvmlSystemGetDriverVersion")
        self.power_limit_w = _watts(self._ask("EnforcedPowerLimit"))
        self.max_sm_clock_mhz: int | None = self._ask("MaxClockInfo", pynvml.NVML_CLOCK_SM)

    def close(self) -> None:
        self._call("nvmlShutdown")

    def read(self) -> Telemetry:
        rates, reasons = self._ask("UtilizationRates"), self._ask("CurrentClocksEventReasons")
        if reasons is None:
            # Its name before driver 535.
            reasons = self._ask("CurrentClocksThrottleReasons") or 0
        heat = self._ask("TemperatureV", self._nvml.NVML_TEMPERATURE_GPU)
        if heat is None:
            # Older drivers have only this one, which goes in CUDA 14.
            heat = self._ask("Temperature", self._nvml.NVML_TEMPERATURE_GPU)
        return Telemetry(
            None if rates is None else rates.gpu,
            _watts(self._ask("PowerUsage")),
            self._ask("ClockInfo", self._nvml.NVML_CLOCK_SM),
            self._ask("ClockInfo", self._nvml.NVML_CLOCK_MEM),
            heat,
            self._ask("CurrPcieLinkGeneration") or None,
            self._ask("CurrPcieLinkWidth") or None,
            tuple(name for bit, name in THROTTLES.items() if reasons & bit),
        )

    def watch(self, keep_busy: Callable[[], object], settle_s: float, read_s: float) -> Telemetry:
        """Utilisation and power average the last second, so readings begin after `settle_s`."""
        readings: list[Telemetry] = []

        def read_for_a_while() -> None:
            time.sleep(settle_s)
            for _ in range(max(round(read_s / _BETWEEN_READINGS_S), 1)):
                time.sleep(_BETWEEN_READINGS_S)
                readings.append(self.read())

        # A reading can take milliseconds, in which the card would run out of work.
        reader = threading.Thread(target=read_for_a_while, daemon=True)
        reader.start()
        try:
            while reader.is_alive():
                keep_busy()
        finally:
            reader.join()
        return typical(readings)

    def _ask(self, what: str, *arguments: int) -> Any:
        return self._call(f"nvmlDeviceGet{what}", self._handle, *arguments)

    def _call(self, name: str, *arguments: object) -> Any:
        """None for N/A, for no permission, and for a function that this driver or binding lacks."""
        if function := getattr(self._nvml, name, None):
            with suppress(self._nvml.NVMLError):
                return function(*arguments)
        return None


def typical(readings: Sequence[Telemetry]) -> Telemetry:
    """The median of each figure, but the link at its best, and every throttle that was seen."""
    found: dict[str, Any] = {}
    for key in Telemetry._fields[:-1]:
        if values := [value for one in readings if (value := getattr(one, key)) is not None]:
            found[key] = max(values) if key.startswith("pcie") else median_low(values)
    throttles = sorted({name for one in readings for name in one.throttled_by})
    return Telemetry(**found, throttled_by=tuple(throttles))


def _watts(milliwatts: int | None) -> float | None:
    return milliwatts / 1000 if milliwatts else None
