"""The output of `batchlab probe gpu`. What it implies is in `probes.curves` and `probes.checks`."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from batchlab_reference.errors import check_format
from batchlab_reference.formats.records import Fields, choice, record, typed
from batchlab_reference.formats.source import Source, shown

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

Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=10**18)]
Size = Annotated[int, Meta(ge=1, le=10**18)]
Reading = Annotated[float, Meta(ge=0, lt=1e30)]
Positive = Annotated[float, Meta(ge=1e-30, lt=1e30)]


class Device(NamedTuple):
    kind: Literal["cpu", "cuda"]
    name: Text
    backend: Literal["numpy", "torch"]
    threads: Count | None = None
    capability: str | None = None
    memory_bytes: Count | None = None
    power_limit_w: Reading | None = None
    max_sm_clock_mhz: Reading | None = None


class Timing(NamedTuple):
    median_ms: Positive
    p25_ms: Positive
    p75_ms: Positive
    samples: Size
    stopped: Literal["steady", "time-limit"]

    @property
    def spread(self) -> float:
        """The interquartile range, as a share of the median."""
        return (self.p75_ms - self.p25_ms) / self.median_ms


class Telemetry(NamedTuple):
    """Read while the work ran back to back. What the device does not report is None."""

    utilization_pct: Reading | None = None
    power_w: Reading | None = None
    sm_clock_mhz: Reading | None = None
    memory_clock_mhz: Reading | None = None
    temperature_c: Reading | None = None
    pcie_generation: Count | None = None
    pcie_width: Count | None = None
    throttled_by: tuple[str, ...] = ()


class Operation(NamedTuple):
    """What is measured: one variant of a section, at one size."""

    section: str
    variant: str
    size: Size
    """Rows for matmul, a buffer's bytes for memory and transfer, the batch for launch."""
    shape: tuple[Size, ...] = ()
    """The weight's (K, N) for matmul, and (layers, width) for launch."""

    def __str__(self) -> str:
        return f"{self.section} {self.variant} at {self.size:,} {SIZE_UNITS[self.section]}"

    def rate_in(self, milliseconds: float) -> float:
        """The rate in the section's unit. A copy within memory counts bytes read and written."""
        if self.section == "matmul":
            amount = 2 * self.size * self.shape[0] * self.shape[1] / 1e12
        else:
            amount = self.size * {"memory": 2e-9, "transfer": 1e-9, "launch": 1}[self.section]
        return 1000 * amount / milliseconds


class Measurement(NamedTuple):
    work: Operation
    rate: Positive
    """At the median time, in `unit`."""
    time: Timing
    error: Reading
    """How far the result was from an independent one, as a share of that one's norm."""
    telemetry: Telemetry | None = None

    @property
    def unit(self) -> str:
        return UNITS[self.work.section]


class Skipped(NamedTuple):
    section: str
    variant: str
    status: Literal["not-applicable", "unsupported", "failed"]
    reason: Text


class Probe(NamedTuple):
    device: Device
    machine: Mapping[str, Any]
    versions: Mapping[str, str]
    created: Text
    quick: bool
    measurements: tuple[Measurement, ...]
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()

    def variants(self, section: str) -> list[str]:
        """The variants that were measured, in the order of `VARIANTS`."""
        return [variant for variant in VARIANTS[section] if self.select(section, variant)]

    def select(self, section: str, variant: str | None = None) -> list[Measurement]:
        """The measurements of a section, by rising size."""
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
    (_, document), *others = source.records()
    if others:
        raise source.error("this holds several runs of the probe. Keep one in a file.")
    fields = Fields(document, source, None)
    check_format(source.name, typed(fields, "format", Size), FORMAT)
    if "measurements" not in document:
        raise fields.error("measurements", "is missing")
    return record(
        fields,
        Probe,
        device=record(fields.inside("device"), Device),
        machine=fields.inside("machine").values,
        versions={key: str(value) for key, value in fields.inside("versions").values.items()},
        quick=document.get("quick") is True,
        measurements=tuple(map(_measurement, fields.each("measurements"))),
        skipped=tuple(record(one, Skipped, **_names(one)) for one in fields.each("skipped")),
    )


def _names(fields: Fields) -> dict[str, str]:
    section = choice(fields, "section", SECTIONS)
    return {"section": section, "variant": choice(fields, "variant", VARIANTS[section])}


def _measurement(fields: Fields) -> Measurement:
    work = record(fields, Operation, **_names(fields))
    choice(fields, "unit", [UNITS[work.section]])
    if len(work.shape) != (count := 2 if work.section in ("matmul", "launch") else 0):
        raise fields.error(
            "shape", f"is {shown(work.shape)}, but should hold {count} whole numbers"
        )
    seen = fields.inside("telemetry")
    telemetry = record(seen, Telemetry) if seen.values else None
    return record(fields, Measurement, work=work, time=record(fields, Timing), telemetry=telemetry)
