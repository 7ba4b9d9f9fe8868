"""Feed damaged files to our parsers. Each must give a result or an InputError, and must not hang.

    python scripts/fuzz.py [TARGET ...] [--seconds 600] [--samples DIR] [--keep DIR]

Inputs are mutations of the project's test files, and of any in --samples. The first input of each
distinct fault is kept, and the script then exits 1.
"""

import argparse
import gzip
import io
import itertools
import json
import random
import re
import signal
import sys
import tarfile
import tempfile
import time
import traceback
import zipfile
from contextlib import suppress
from pathlib import Path

from batchlab.cli import inspect as inspection
from batchlab.cohort.grading import expected_files
from batchlab.core.folder import Folder
from batchlab.intake import archives, downloads, uploads
from batchlab.labs.batching.results import RESULTS
from batchlab.readers import answers, documents, manifest, numbers, record
from batchlab.readers.results import labelled_numbers
from batchlab_reference.errors import InputError
from batchlab_reference.formats import recognition, workload
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.text import decode
from batchlab_reference.probes.streams import parse_stream

ROOT = Path(__file__).resolve().parents[1]
HANG_CPU_S, MOST_BYTES = 2, 1 << 17
MARKS = [*(bytes([mark]) for mark in b"\0\t\n\r \"#%&'*,-./:;=[\\]{|}\xff"), b"\r\n", b"\\n", b"- "]
VALUES = """0 -1 0.0 1e-320 1e29 1e308 1e999 NaN -Infinity null true "" "x" [] {} [[]] {"a":1} 1,5
1.000,5 ² ٣ 1/0 "\\ud800" \ufeff \u2028 &a *a !!set ../a 0001-01-01T00:00+23:59""".encode().split()
VALUES += [b"9" * 400, b"9" * 5000]
METADATA = b"""submission_1:\n  :submitters:\n  - :name: Ada\n    :sid: '007'\n  :score: 1.0
submission_2:\n  :submitters:\n  - :name: Bo\n    :email: b@x.example\n  - :name: Cy\n"""
LISTINGS = [
    b"ada_LATE_101_50_static-1.py\nada_101_51_lab.zip\nbo_202_text.html\nbo_202_7_cost (2).py",
    b"Ada L_7_assignsubmission_file_/static.py\nCy_9_assignsubmission_file_lab.zip",
    b"a/ada/static.py\na/ada/venv/pyvenv.cfg\na/bo.zip\na/cy/Cost.py\na/cy/b/manifest.yaml",
]
STREAM = b"""event: message\ndata: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n
data: {"choices": [{"text": "a", "finish_reason": "stop"}], "timings": {"predicted_n": 2}}\n
data: {"choices": [], "usage": {"completion_tokens": 2, "prompt_tokens": 5}}\n\ndata: [DONE]\n\n"""


def mutated(data, others, draw):
    for _ in range(draw.choice((1, 1, 2, 4, 8))):
        start = draw.randint(0, len(data))
        end = start + draw.choice((0, 1, 1, 4, 40, 400))
        other = draw.choice(others)
        match draw.randrange(8):
            case 0 | 1 | 2 if found := re.compile(rb"(?<=[:=,] )[^,\n}]+|[\d.]+").search(
                data, start
            ):
                (start, end), new = found.span(), draw.choice(VALUES)
            case 3:
                (times,) = draw.choices((0, 2, 70, 30_000), weights=(10, 10, 5, 1))
                new = (data[start:end] or draw.choice(MARKS)) * times
            case 4:
                new = other[draw.randint(0, len(other)) :][: draw.choice((10, 100, 1000))]
            case 5:
                end, new = draw.choice((end, len(data))), b""
            case 6:
                new = draw.randbytes(min(end - start, 4))
            case _:
                new = draw.choice(MARKS)
        data = (data[:start] + new[:MOST_BYTES] + data[end:])[:MOST_BYTES]
    return data


def attempt(function, *arguments):
    with suppress(InputError, numbers.NumberError):
        return function(*arguments)


def results(data):
    text = decode(data, "file")
    numbers.numbers_in(text)
    for result in RESULTS:
        attempt(result.read, text)
        labelled_numbers(text, result.fields)
    given = answers.Answers(data, keys := re.findall(r"(?m)^\w+(?=:)", text)[:30])
    for key in keys:
        given.absence(key)
        for answer, kind in itertools.product((attempt(given.given, key) or ())[:3], numbers.Kind):
            attempt(numbers.parse_number, answer.text, kind)


def settings(data):
    attempt(manifest.parse, data, "file")
    for schema in ("course", "rubric", "case", "profile", "questions", "overrides"):
        attempt(documents.parse_document, data, "file", schema)
    with laid_out({record.NAME: data}) as folder:
        record.read_record(Folder(Path(folder)))


def inspect(data):
    parse_stream(enumerate(data.splitlines(keepends=True)))
    attempt(workload.parse_rows, data, "file")
    contents = recognition.read_source(Source.of(data, "file"))
    json.dumps(inspection.as_json(contents), allow_nan=False)
    list(inspection.as_text(contents))


def archive(data):
    with laid_out({"ada.zip": data}) as folder:
        open_uploads(Path(folder))


def download(data):
    """The data is Gradescope's metadata, or else the files' names, a line each."""
    names = data.decode(errors="replace").replace("..", "").replace("\0", "").split("\n")[:50]
    files = {name.lstrip("/")[:500]: packed(zipfile.ZIP_STORED, {"cost.py": b""}) for name in names}
    if b"submitters" in data:
        files = {"submission_metadata.yml": data, "submission_1/static.py": b""}
    with laid_out(files) as folder:
        open_uploads(Path(folder))


def open_uploads(folder):
    for lab in map(expected_files, ("batching", "token-budget")):
        for upload in downloads.find_uploads(folder, lab.required, folder / "out").uploads[:5]:
            with suppress(InputError), uploads.opened(upload, lab):
                pass


def laid_out(files):
    folder = tempfile.TemporaryDirectory()
    for name, data in files.items():
        archives.put(Path(folder.name, name), data)
    return folder


def packed(form, files):
    data = io.BytesIO()
    if form in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(data, "w", form) as out:
            for name, content in files.items():
                out.writestr(name, content)
        return data.getvalue()
    with tarfile.open(fileobj=data, mode=form) as out:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            out.addfile(info, io.BytesIO(content))
    return data.getvalue().rstrip(b"\0") + bytes(1536) if form == "w" else data.getvalue()


def with_checksums(data):
    """Without this, a tar's checksums would stop most changes to a header at the door."""
    data = bytearray(data)
    for at in range(0, len(data) - 511, 512):
        if data[at + 257 : at + 262] == b"ustar":
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
    return gzip.compress(data, 1) if len(data) % 3 == 1 and data[:2] != b"PK" else bytes(data)


def read(*patterns, under=ROOT):
    found = (path for one in patterns for path in sorted(under.glob(one)) if path.is_file())
    return [
        data if len(data := path.read_bytes()) < MOST_BYTES else data[:20_000].rpartition(b"\n")[0]
        for path in found
    ]


def seeds(target, samples):
    if target is results:
        return read("tests/submissions/*/*.txt", "tests/submissions/*/*.csv") + 20 * read(
            "fixtures/*/example/answers.yaml"
        )
    if target is settings:
        found = read("fixtures/*.yaml", "fixtures/*/*.yaml", "fixtures/**/manifest.yaml")
        overrides = b"format: 1\noverrides:\n  ada:\n    6: {points: 5, reason: Late}\n"
        return [*found, overrides, record.Record("batching", "Demo", "ada").dump()]
    if target is inspect:
        found = read("tests/field_files/*", "fixtures/recordings/*", "fixtures/*/example/*.log")
        return [*found, STREAM] * 3 + (read("**/*", under=samples) if samples else [])
    if target is archive:
        files = {"é/static.py": b"x = 1", "é/env/pyvenv.cfg": b"", f"{'long' * 30}/a.txt": b"1"}
        files["more.zip"] = packed(zipfile.ZIP_DEFLATED, {"a/manifest.yaml": b"format: 1"})
        forms = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, "w", "w", "w:gz", "w:bz2", "w:xz")
        return [packed(form, files) for form in forms]
    return [METADATA, METADATA, *LISTINGS]


class Hang(BaseException):
    pass


def stop(*_):
    raise Hang(f"over {HANG_CPU_S} s of CPU time")


def fuzz(target, options):
    draw, known, faults = random.Random(options.seed), seeds(target, options.samples), set()
    start, cpu_start, count = time.monotonic(), time.process_time(), 0
    while time.monotonic() < start + options.seconds:
        data = mutated(draw.choice(known), known, draw)
        data, count = with_checksums(data) if target is archive else data, count + 1
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
        try:
            with suppress(InputError):
                target(data)
        except (Exception, Hang) as fault:
            frames = traceback.extract_tb(fault.__traceback__)
            ours = [one for one in frames if "batchlab" in one.filename] or frames
            if (place := f"{Path(ours[-1].filename).name}:{ours[-1].lineno}") not in faults:
                faults.add(place)
                options.keep.mkdir(parents=True, exist_ok=True)
                (kept := options.keep / f"{target.__name__}-{options.seed}-{count}").write_bytes(
                    data
                )
                print(f"{kept}: {fault!r:.200} at {place}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    took = f"{time.monotonic() - start:.0f} s ({time.process_time() - cpu_start:.0f} s of CPU)"
    print(f"{target.__name__}: {count:,} inputs in {took}, {len(faults)} faults")
    return len(faults)


def main():
    targets = {one.__name__: one for one in (results, settings, archive, download, inspect)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(targets))
    parser.add_argument("--seconds", type=float, default=600, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=Path, help="a folder of real files for `inspect`")
    parser.add_argument("--keep", type=Path, default=Path(tempfile.gettempdir(), "batchlab-fuzz"))
    options = parser.parse_args()
    if unknown := set(options.targets) - set(targets):
        parser.error(f"there is no target {min(unknown)}")
    signal.signal(signal.SIGVTALRM, stop)
    sys.exit(sum(fuzz(targets[name], options) for name in options.targets or targets) > 0)


if __name__ == "__main__":
    main()
