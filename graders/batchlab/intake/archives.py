"""Unpacking zip and tar files. Only regular files come out, and only under the destination."""

import bz2
import errno
import gzip
import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from batchlab.core.folder import ENVIRONMENT_MARKS, MAX_FILE_BYTES, MAX_FILES, installed, is_junk
from batchlab.core.text import printable
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB

SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz)|rar|7z)$", re.IGNORECASE)


class Allowance(NamedTuple):
    packed_bytes: int
    unpacked_bytes: int
    file_bytes: int
    """A longer file is cut one byte past this, so that whoever reads it finds it too large."""
    files: int
    index_bytes: int
    """Of a zip's list of members, junk and environments included."""
    headers: int
    """Of a tar, likewise."""


UPLOAD = Allowance(512 * MIB, 128 * MIB, MAX_FILE_BYTES, 5 * MAX_FILES, 16 * MIB, 150_000)
DOWNLOAD = Allowance(16_384 * MIB, 32_768 * MIB, UPLOAD.packed_bytes, 1_000_000, 128 * MIB, 500_000)

# A download may be huge, but a small one that claims to be is not worth minutes and a full disk.
_MAX_GROWTH, _ANY_GROWTH_UP_TO = 100, 256 * MIB
# A tar's environment is not kept, but must be read through. Real ones grow about four times.
_ENVIRONMENT_GROWTH = 8
_MAX_DEPTH = 30
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, lzma.LZMAError, zlib.error),
    *(EOFError, ValueError, NotImplementedError, OverflowError, RecursionError),
)
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_EXTENDED = (b"x", b"g", b"X", b"L", b"K")
"""The types of a tar's headers that hold a long name or other fields."""
_SMALL_HEADER, _LARGEST_HEADER, _GLOBAL_FIELDS = 1024, 32 * 1024, 20

_Parts = tuple[str, ...]


class _TooLarge(Exception):
    """Its text goes on from "the archive"."""


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for a link or a device."""


class _Indexed(io.BufferedReader):
    """zipfile reads the whole list of members at once, and keeps an object for each."""

    most: int | None = None

    def read(self, size: int | None = -1, /) -> bytes:
        if self.most and size and size > self.most:
            raise _TooLarge(f"lists too many files (the list's limit is {self.most / MIB:g} MiB)")
        return super().read(size)


def unpack(archive: Path, destination: Path, allowed: Allowance, name: str) -> list[str]:
    """Returns the names that were left out because they are links or lead elsewhere."""
    if (size := archive.stat().st_size) > allowed.packed_bytes:
        raise InputError(name, f"the archive is over {allowed.packed_bytes // MIB:,} MiB.")
    likely = max(_MAX_GROWTH * size, _ANY_GROWTH_UP_TO)
    allowed = allowed._replace(unpacked_bytes=min(allowed.unpacked_bytes, likely))
    left_out = []
    try:
        for member in _members(archive, allowed, name):
            parts = _parts(member.name)
            fits = 0 < len(parts) <= _MAX_DEPTH and all(_is_file_name(part) for part in parts)
            if _escapes(member.name) or not (fits and member.open and (stream := member.open())):
                left_out.append(member.name)
                continue
            with stream:
                if not put(destination.joinpath(*parts), _pieces(stream, allowed.file_bytes + 1)):
                    left_out.append(member.name)
    except _TooLarge as excess:
        raise InputError(name, f"the archive {excess}.") from None
    except (*_DAMAGE, OSError) as error:
        # An error number means our disk failed, except for a seek that the archive asked for.
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        raise InputError(name, "the archive is damaged or cut short. Send it again.") from None
    return left_out


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _escapes(path: str) -> bool:
    return ".." in _parts(path) or bool(re.match(r"[/\\]|[A-Za-z]:", path))


def _wanted(members: Iterable[_Member], allowed: Allowance) -> list[_Member]:
    """Without junk, environments and caches. The rest is counted before anything is written."""
    found = [
        (member, parts[: _MAX_DEPTH + 1])
        for member in members
        if not any(map(is_junk, parts := tuple(_parts(member.name)))) or _escapes(member.name)
    ]
    theirs = _installed([parts for _, parts in found])
    if theirs:
        found = [(member, parts) for member, parts in found if theirs.isdisjoint(_leading(parts))]
    sizes = [min(max(member.size, 0), allowed.file_bytes) for member, _ in found]
    too_many = len(found) > allowed.files
    if too_many or sum(sizes) > allowed.unpacked_bytes:
        shares = Counter[str]()
        for (_, parts), size in zip(found, sizes, strict=True):
            shares["/".join(parts[:-1][:2]) or "its top folder"] += 1 if too_many else size
        limit = f"{allowed.files:,} files" if too_many else f"{allowed.unpacked_bytes // MIB:,} MiB"
        fullest = printable(shares.most_common(1)[0][0])[:80]
        raise _TooLarge(f"unpacks to more than {limit}. The largest share is in {fullest}")
    return [member for member, _ in found]


def _installed(paths: list[_Parts]) -> set[_Parts]:
    """The files and folders that `Folder` would pass over, once they were unpacked."""
    marked = {p[:at] for p in paths for at, part in enumerate(p) if part in ENVIRONMENT_MARKS}
    entries = defaultdict(set)
    for path in (path for parts in paths for path in _leading(parts)) if marked else ():
        if path[:-1] in marked:
            entries[path[:-1]].add(path[-1])
    return {(*folder, name) for folder, names in entries.items() for name in installed(names)}


def _leading(parts: _Parts) -> Iterator[_Parts]:
    return (parts[: at + 1] for at in range(len(parts)))


def _pieces(stream: IO[bytes], most: int) -> Iterator[bytes]:
    while most and (data := stream.read(min(most, MIB))):
        most -= len(data)
        yield data


def _is_file_name(part: str) -> bool:
    return "\0" not in part and len(part.encode(errors="replace")) <= 255


def put(path: Path, data: bytes | Iterable[bytes]) -> bool:
    """False if the name is too long, or is taken by a folder or leads through a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        return False
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        return False
    return True


def _members(archive: Path, allowed: Allowance, name: str) -> Iterator[_Member]:
    """By content, since people rename archives."""
    with archive.open("rb") as file:
        start = file.read(6)
    if start.startswith((b"Rar!", b"7z\xbc\xaf")):
        raise InputError(name, "RAR and 7z archives are not read. Send a zip or tar file.")
    if not start.startswith(b"PK"):
        room = max(allowed.unpacked_bytes, _ENVIRONMENT_GROWTH * archive.stat().st_size)
        with _OPENERS.get(start[:2], open)(archive, "rb") as stream:
            # A tar has no list of members. Reading it through gives its size, and its checksum.
            while stream.read(MIB):
                if stream.tell() > room:
                    raise _TooLarge(f"unpacks to more than {room // MIB:,} MiB")
            stream.seek(0)
            yield from _wanted(_tar_members(stream, allowed.headers), allowed)
        return
    with _Indexed(io.FileIO(archive)) as indexed:
        indexed.most = allowed.index_bytes
        with zipfile.ZipFile(indexed) as packed:
            indexed.most = None
            yield from _wanted(_zip_members(packed, name), allowed)


def _zip_members(packed: zipfile.ZipFile, name: str) -> Iterator[_Member]:
    for info in packed.infolist():
        if info.filename.endswith(("/", "\\")):
            continue
        if info.flag_bits & _ENCRYPTED:
            raise InputError(name, "the archive has a password. Send it without one.")
        # zipfile expands other methods a whole block at a time, however large the result.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(name, "the zip uses an unusual compression. Use the standard one.")
        filename = info.filename
        if not info.flag_bits & _UTF8_NAME:
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                filename = filename.encode("cp437").decode("utf-8")
        is_link = stat.S_ISLNK(info.external_attr >> 16)
        yield _Member(filename, info.file_size, None if is_link else partial(packed.open, info))


def _tar_members(stream: IO[bytes], most_headers: int) -> Iterator[_Member]:
    packed = tarfile.TarFile(fileobj=stream, tarinfo=_bounded_headers(most_headers))
    for info in packed:
        if info.size < 0:
            raise tarfile.ReadError
        if not info.isdir():
            is_plain = info.isreg() and not info.issparse()
            opener = partial(packed.extractfile, info) if is_plain else None
            yield _Member(info.name, info.size, opener)
    # tarfile takes a damaged or missing header for the end, which is a block of zeros.
    stream.seek(packed.offset)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError


def _bounded_headers(most: int) -> type[tarfile.TarInfo]:
    """tarfile reads an extended header whole, and before 3.11.10 takes quadratic time over it."""
    count = work = 0

    class Header(tarfile.TarInfo):
        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            nonlocal count, work
            if (count := count + 1) > most:
                raise _TooLarge(f"lists more than {most:,} files and folders")
            if self.type in _EXTENDED and self.size > _SMALL_HEADER:
                work += self.size**2
            # The global fields are copied into every later member.
            too_much = work > _LARGEST_HEADER**2 or len(archive.pax_headers) > _GLOBAL_FIELDS
            if self.size < 0 or too_much:
                raise tarfile.ReadError
            return super()._proc_member(archive)  # type: ignore[misc]

    return Header
