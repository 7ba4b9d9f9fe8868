"""Archives past their limits."""

import gzip
import tarfile

import pytest

from batchlab.intake import archives
from batchlab_reference.errors import InputError
from support import lay_out, zipped

GLOBAL_FIELDS = tarfile.TarInfo.create_pax_global_header({f"k{n}": "v" for n in range(30)})


def header(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("a")
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(header(1 << 20, tarfile.XHDTYPE) + b"1" * (1 << 20)), "damaged"),
        (header(0, tarfile.DIRTYPE) * 60 + bytes(1024), "50 files and folders"),
        (zipped({f".git/{n}": b"" for n in range(100)}), "too many files"),
        (zipped({f"lab/out/{n}": b"" for n in range(11)}), "10 files.* is in lab/out"),
        (header(0) * 11 + bytes(1024), "10 files"),
        (header(0) + header(0).replace(b"a", b"b", 1) + bytes(1024), "damaged"),
        (header(-512) + bytes(1024), "damaged"),
        (header(0, tarfile.XHDTYPE) * 60 + header(0) + bytes(1024), "50 files and folders"),
        (GLOBAL_FIELDS + header(0) + bytes(1024), "damaged"),
        (header(0), "cut short"),
    ],
    ids=[
        *("header", "folders", "junk", "files", "files in a tar", "checksum", "negative"),
        *("extended headers", "global fields", "no end"),
    ],
)
def test_an_archive_is_refused_before_anything_is_written(tmp_path, data, message):
    allowed = archives.UPLOAD._replace(files=10, index_bytes=2000, headers=50)
    with pytest.raises(InputError, match=message):
        archives.unpack(lay_out(tmp_path, {"a": data}) / "a", tmp_path / "out", allowed, "a")
    assert not (tmp_path / "out").exists()


def test_a_path_too_long_for_the_disk_costs_only_itself(tmp_path):
    long = "/".join(["x" * 250] * 20)
    lay_out(tmp_path, {"a": zipped({long: b"", "b": b"kept"})})
    assert archives.unpack(tmp_path / "a", tmp_path / "out", archives.UPLOAD, "a") == [long]
    assert (tmp_path / "out" / "b").read_bytes() == b"kept"


def test_a_million_headers_are_refused_before_tarfile_reads_one(tmp_path):
    # tarfile would call this one damaged, for its checksum.
    wrong = header(0).replace(b"a", b"b", 1)
    lay_out(tmp_path, {"a": gzip.compress(wrong * 10_000) * 100})
    with pytest.raises(InputError, match="unpacks to more than 128 MiB"):
        archives.unpack(tmp_path / "a", tmp_path / "out", archives.UPLOAD, "a")
