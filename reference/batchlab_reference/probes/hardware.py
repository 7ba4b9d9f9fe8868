"""What hardware can do at most. These are upper bounds from published figures, not measurements."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from batchlab_reference.formats.gpu_probe import VARIANTS, Device, Telemetry


class Peaks(NamedTuple):
    name: str
    tflops: Mapping[str, float]
    """Dense, for each type that it has."""
    memory_gbps: float
    watts: float


def _card(name: str, half: float, gbps: float, watts: float, **narrow: float) -> Peaks:
    return Peaks(name, {"fp32": half, "fp16": half, "bf16": half, **narrow}, gbps, watts)


# Models that outrun the listed one, such as the 3090 Ti and the H100 NVL, count as unknown.
_CARDS = {
    r"\bV100.PCIe\b": _card("a V100 PCIe", 112, 900, 250),
    r"\bRTX 3090\b(?! Ti)": _card("an RTX 3090", 71, 936, 350),
    r"\bA100\b": _card("an A100", 312, 2039, 400),
    r"\bH100\b(?!.NVL)": _card("an H100", 989, 3350, 700, fp8=1979),
    r"\bH200\b": _card("an H200", 989, 4800, 700, fp8=1979),
    r"\bRTX PRO 6000\b": _card("an RTX PRO 6000", 504, 1792, 600, fp8=1010, fp4=2020),
    r"\bGB10\b": _card("a GB10", 125, 273, 140, fp8=250, fp4=500),
}
ANY_GPU = _card("any GPU", 10_000, 25_000, 2500, fp8=20_000, fp4=50_000)
ANY_CPU = Peaks("any CPU", dict.fromkeys(VARIANTS["matmul"], 200) | {"fp32": 50}, 2000, 1000)

LANE_GBPS = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.97, 5: 3.94, 6: 7.88}
# These reach host memory without PCIe, whatever link they report.
_WITHOUT_PCIE = re.compile(r"\b(GH\d00|GB\d+|VR\d+|Orin|Thor)\b")


def peaks_of(device: Device) -> Peaks:
    if device.kind == "cpu":
        return ANY_CPU
    known = (card for name, card in _CARDS.items() if re.search(name, device.name, re.IGNORECASE))
    return next(known, ANY_GPU)


def uses_pcie(device: Device) -> bool:
    return device.kind == "cuda" and not _WITHOUT_PCIE.search(device.name)


def link_gbps(device: Device, telemetry: Telemetry | None) -> float | None:
    """What the link carries one way, as it stood under load. None if that is not known."""
    if not (uses_pcie(device) and telemetry and telemetry.pcie_width):
        return None
    lane = LANE_GBPS.get(telemetry.pcie_generation or 0)
    return lane and lane * telemetry.pcie_width
