"""The output of `batchlab probe gpu`. What it implies is in `probes.curves` and `probes.checks`."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from batchlab_reference.errors import check_format
from batchlab_reference.formats.results import Fields
from batchlab_reference.formats.source import Source, is_number, shown

FORMAT = 1
KIND = "gpu-probe"
VARIANTS = {
    "matmul": ("fp32", "fp16", "bf16", "fp8", "fp4"),
    "memory": ("copy",),
    "transfer": ("pinned", "pageable", "memory-copy"),
    "launch": ("graph", "eager"),
}
SECTIONS = tuple(VARIANTS)
UNITS = {"matmul": "TFLOPS", "memory": "GB/s", "transfer": "GB/s", "launch": "tokens/s"}
SIZE_UNITS = {"matmul": "rows", "memory": "bytes", "transfer": "bytes", "launch": "requests"}
STEADY, TIME_LIMIT = "steady", "time-limit"
NOT_APPLICABLE, UNSUPPORTED, FAILED = "not-applicable", "unsupported", "failed"


class Device(NamedTuple):
    kind: str
    """cpu or cuda."""
    name: str
    backend: str
    threads: int | None = None
    capability: str | None = None
    memory_bytes: int | None = None
    power_limit_w: float | None = None
    max_sm_clock_mhz: float | None = None


class Timing(NamedTuple):
    median_ms: float
    p25_ms: float
    p75_ms: float
    samples: int
    stopped: str

    @property
    def spread(self) -> float:
        """The interquartile range, as a share of the median."""
        return (self.p75_ms - self.p25_ms) / self.median_ms


class Telemetry(NamedTuple):
    """Read while the work ran back to back. What the device does not report is None."""

    utilization_pct: float | None = None
    power_w: float | None = None
    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    temperature_c: float | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    throttled_by: tuple[str, ...] = ()


class Work(NamedTuple):
    section: str
    variant: str
    size: int
    """Rows for matmul, a buffer's bytes for memory and transfer, the batch for launch."""
    shape: tuple[int, ...] = ()
    """The weight's (K, N) for matmul, and (layers, width) for launch."""

    def __str__(self) -> str:
        return f"{self.section} {self.variant} at {self.size:,} {SIZE_UNITS[self.section]}"

    def rate_in(self, milliseconds: float) -> float:
        """In the section's unit. A copy within memory counts the bytes read and those written."""
        if self.section == "matmul":
            amount = 2 * self.size * self.shape[0] * self.shape[1] / 1e12
        else:
            amount = self.size * {"memory": 2e-9, "transfer": 1e-9, "launch": 1}[self.section]
        return 1000 * amount / milliseconds


class Measurement(NamedTuple):
    work: Work
    rate: float
    """At the median time, in `unit`."""
    time: Timing
    error: float
    """How far the result was from an independent one, as a share of that one's norm."""
    telemetry: Telemetry | None = None

    @property
    def unit(self) -> str:
        return UNITS[self.work.section]


class Skipped(NamedTuple):
    section: str
    variant: str
    status: str
    reason: str


class Probe(NamedTuple):
    device: Device
    machine: Mapping[str, Any]
    versions: Mapping[str, str]
    created: str
    quick: bool
    measurements: tuple[Measurement, ...]
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()

    def variants(self, section: str) -> list[str]:
        """Those that were measured, in the order of `VARIANTS`."""
        return [variant for variant in VARIANTS[section] if self.select(section, variant)]

    def select(self, section: str, variant: str | None = None) -> list[Measurement]:
        """By rising size."""
        found = [
            one
            for one in self.measurements
            if one.work.section == section and variant in (None, one.work.variant)
        ]
        return sorted(found, key=lambda one: one.work.size)


def as_document(probe: Probe) -> dict[str, Any]:
    measurements = [
        {
            **one.work._asdict(),
            "rate": one.rate,
            "unit": one.unit,
            **one.time._asdict(),
            "error": one.error,
            "telemetry": one.telemetry and one.telemetry._asdict(),
        }
        for one in probe.measurements
    ]
    return {"format": FORMAT, "kind": KIND, **probe._asdict()} | {
        "device": probe.device._asdict(),
        "measurements": measurements,
        "skipped": [one._asdict() for one in probe.skipped],
    }


def dump_probe(probe: Probe) -> bytes:
    return json.dumps(as_document(probe), indent=1, allow_nan=False).encode() + b"\n"


def parse_probe(data: bytes, name: str) -> Probe:
    source = Source.of(data, name)
    if (probe := read_gpu_probe(source)) is None:
        raise source.error("this is not what `batchlab probe gpu --out FILE.json` writes.")
    return probe


def read_gpu_probe(source: Source) -> Probe | None:
    if source.first_record.get("kind") != KIND:
        return None
    (_, record), *others = source.records()
    if others:
        raise source.error("this holds several runs of the probe. Keep one in a file.")
    fields = Fields(record, source, None)
    check_format(source.name, _whole(fields, "format"), FORMAT)
    if "measurements" not in record:
        raise fields.error("measurements", "is missing")
    return Probe(
        device=_device(fields.inside("device")),
        machine=fields.inside("machine").values,
        versions={key: str(value) for key, value in fields.inside("versions").values.items()},
        created=_text(fields, "created"),
        quick=record.get("quick") is True,
        measurements=tuple(map(_measurement, fields.each("measurements"))),
        skipped=tuple(map(_skipped, fields.each("skipped"))),
        notes=tuple(map(str, fields.items("notes"))),
    )


def _device(fields: Fields) -> Device:
    return Device(
        _choice(fields, "kind", ("cpu", "cuda")),
        _text(fields, "name"),
        _choice(fields, "backend", ("numpy", "torch")),
        fields.count("threads"),
        fields.text("capability"),
        fields.count("memory_bytes"),
        fields.number("power_limit_w"),
        fields.number("max_sm_clock_mhz"),
    )


def _measurement(fields: Fields) -> Measurement:
    section = _choice(fields, "section", SECTIONS)
    _choice(fields, "unit", (UNITS[section],))
    shape, length = fields.items("shape"), 2 if section in ("matmul", "launch") else 0
    if len(shape) != length or not all(is_number(n) and n >= 1 and not n % 1 for n in shape):
        raise fields.error("shape", f"is {shown(shape)}, but should hold {length} whole numbers")
    variant = _choice(fields, "variant", VARIANTS[section])
    work = Work(section, variant, _whole(fields, "size"), tuple(map(int, shape)))
    median, p25, p75 = (_positive(fields, f"{name}_ms") for name in ("median", "p25", "p75"))
    stopped = _choice(fields, "stopped", (STEADY, TIME_LIMIT))
    time = Timing(median, p25, p75, _whole(fields, "samples"), stopped)
    if (error := fields.number("error")) is None:
        raise fields.error("error", "is missing")
    telemetry = _telemetry(fields.inside("telemetry"))
    return Measurement(work, _positive(fields, "rate"), time, error, telemetry)


def _telemetry(fields: Fields) -> Telemetry | None:
    if not fields.values:
        return None
    return Telemetry(
        fields.number("utilization_pct"),
        fields.number("power_w"),
        fields.number("sm_clock_mhz"),
        fields.number("memory_clock_mhz"),
        fields.number("temperature_c"),
        fields.count("pcie_generation"),
        fields.count("pcie_width"),
        tuple(map(str, fields.items("throttled_by"))),
    )


def _skipped(fields: Fields) -> Skipped:
    section = _choice(fields, "section", SECTIONS)
    status = _choice(fields, "status", (NOT_APPLICABLE, UNSUPPORTED, FAILED))
    variant = _choice(fields, "variant", VARIANTS[section])
    return Skipped(section, variant, status, _text(fields, "reason"))


def _text(fields: Fields, key: str) -> str:
    if not (text := fields.text(key)):
        raise fields.error(key, "is missing, or is not text")
    return text


def _choice(fields: Fields, key: str, choices: Collection[str]) -> str:
    if (text := _text(fields, key)) not in choices:
        raise fields.error(key, f"is {shown(text)}, but should be {' or '.join(choices)}")
    return text


def _positive(fields: Fields, key: str) -> float:
    if (number := fields.number(key)) is None or number < 1e-30:
        raise fields.error(key, "is missing, or is not above 0")
    return number


def _whole(fields: Fields, key: str) -> int:
    if (number := _positive(fields, key)) % 1:
        raise fields.error(key, f"is {number:g}, which is not a whole number")
    return int(number)
