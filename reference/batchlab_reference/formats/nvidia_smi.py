"""The output of `nvidia-smi dmon`, and of `--query-gpu=... --format=csv` with or without header."""

import re
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from batchlab_reference.formats.numbers import cell_number
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.tables import Row, Table, split_rows


class Column(NamedTuple):
    name: str
    gpu: str | None
    unit: str | None
    mean: float
    min: float
    max: float


class GpuLog(NamedTuple):
    samples: int
    columns: list[Column]
    warnings: list[str]


_FIELD = re.compile(r"(utilization|memory|power|clocks|temperature|pcie)\.\w", re.IGNORECASE)
_HEADING = re.compile(r"([^\[]*)(?:\[(.+)\])?")
_READING = re.compile(r"(-?\d{1,15}(?:[.,]\d+)?)\s*(%|MiB|W|MHz)?")
_TIMESTAMP = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}")
_UNKNOWN = re.compile(r"\[.*\]|N/A|ERR!|-|")
_LABEL = re.compile(r"version|serial|compute_cap|uuid|bus_id|^pci\.|^(index|gpu|date|time)$|name$")
_DMON = re.compile(
    r"^ *+#((?: *+(?:Date|Time))*+ *+gpu .*+)\n *+#((?: *+[YMDHS:]{8})*+ *+Idx .*+)", re.MULTILINE
)
_GPU_NAMES = ("index", "gpu", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id")


def read_nvidia_smi(source: Source) -> GpuLog | None:
    if source.is_json:
        return None
    titled = _dmon(source) or source.table(_is_header)
    if not (table := titled or _without_header(source)):
        return None
    headings = [_HEADING.fullmatch(cell) for cell in table.header.cells]
    names = [heading[1].strip().lower() if heading else "" for heading in headings]
    units = [heading[2] if heading else None for heading in headings]
    which = next((names.index(name) for name in _GPU_NAMES if name in names), None)
    measured = [position for position, name in enumerate(names) if not _LABEL.search(name)]

    readings: dict[tuple[str | None, int], list[float]] = defaultdict(list)
    unknown: set[str] = set()
    samples = 0
    for line, cells in table.rows:
        if len(cells) < len(names) or any(cells[len(names) :]):
            cause = f"the row has {len(cells)} of {len(names)} cells. Is the file cut short?"
            raise source.error(cause, line)
        samples += 1
        gpu = None if which is None else cells[which]
        for position in measured:
            if reading := _READING.fullmatch(cell := cells[position]):
                units[position] = units[position] or reading[2]
                readings[gpu, position].append(cell_number(reading[1], "," if "," in cell else "."))
            elif _UNKNOWN.fullmatch(cell):
                unknown.add(names[position])
            elif units[position] or (gpu, position) in readings:
                raise source.error(f"{names[position]} is {cell[:40]!r}, not a reading.", line)
    if not samples:
        raise source.error("there is a header, but no samples.")

    columns = [
        Column(names[position], gpu, units[position], fmean(values), min(values), max(values))
        for (gpu, position), values in readings.items()
    ]
    warnings = source.end_warnings
    if not titled:
        warnings.append(
            "There is no header, so only the units tell what a column is, and the rows of several "
            "GPUs cannot be told apart. Record without `noheader`."
        )
    elif which is None:
        warnings.append("There is no index column, so if several GPUs were read, they are pooled.")
    if unknown := unknown - {""}:
        warnings.append(f"Some samples have no value for {', '.join(sorted(unknown))}.")
    for name in {"utilization.gpu", "sm"}.intersection(names):
        warnings.append(
            f"{name} is the share of time in which any kernel ran. It does not say how "
            "much of the GPU was used."
        )
    return GpuLog(samples, columns, warnings)


def _dmon(source: Source) -> Table | None:
    """Its header is a line of names and a line of units, which come again every screenful."""
    if not (found := _DMON.search(source.text)):
        return None
    names, units, above = (
        found[1].split(),
        found[2].split(),
        source.text.count("\n", 0, found.end()),
    )
    if len(names) != len(units):
        raise source.error("the header does not give a unit for each column.", above + 1)
    rows = (
        Row(line, content.split())
        for line, content in source.lines()
        # A shell's prompt or ^C may follow.
        if line > above and content.lstrip()[0].isdigit()
    )
    header = [f"{name} [{unit}]" for name, unit in zip(names, units, strict=True)]
    return Table(Row(above, header), rows)


def _is_header(cells: list[str]) -> bool:
    return any(map(_FIELD.match, cells)) and not re.search(r"[,;\t|=]", "".join(cells))


def _without_header(source: Source) -> Table | None:
    first = next(source.lines(), (0, ""))[1][:10_000]
    for delimiter in ",;\t":
        cells = [cell.strip(' "') for cell in first.split(delimiter)]
        readings = [found for cell in cells if (found := _READING.fullmatch(cell))]
        stamped = any(map(_TIMESTAMP.fullmatch, cells))
        if readings and (stamped or any(reading[2] for reading in readings)):
            header = [f"column {position}" for position in range(1, len(cells) + 1)]
            return Table(Row(0, header), split_rows(source.text, source.name, delimiter))
    return None
