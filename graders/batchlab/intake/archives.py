"""Unpacking zip and tar files. Only regular files come out, and only under the destination."""

import errno
import gzip
import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from batchlab.core.folder import MAX_FILE_BYTES, MAX_FILES, is_litter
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
    """Of a zip's list of members, litter included."""


UPLOAD = Allowance(64 * MIB, 128 * MIB, MAX_FILE_BYTES, 5 * MAX_FILES, 8 * MIB)
DOWNLOAD = Allowance(16_384 * MIB, 32_768 * MIB, UPLOAD.packed_bytes, 1_000_000, 128 * MIB)

# A download may be huge, but a small one that claims to be is not worth minutes and a full disk.
_MAX_GROWTH, _ANY_GROWTH_UP_TO = 100, 256 * MIB
_MAX_DEPTH = 30
_WITH_LITTER = 5
_EXTENDED = (b"x", b"g", b"X", b"L", b"K")
_SMALL_HEADER, _LARGEST_HEADER = 1024, 32 * 1024
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, lzma.LZMAError, zlib.error),
    *(EOFError, ValueError, NotImplementedError, OverflowError, RecursionError),
)
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for a link or a device."""


class _Bounded:
    """A decompressed stream, of which litter and padding count too."""

    def __init__(self, stream: IO[bytes], allowed: int) -> None:
        self.stream, self.room = stream, allowed

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.room -= len(data)
        if self.room < 0:
            raise _TooLarge
        return data


class _Indexed(io.BufferedReader):
    """zipfile reads the whole list of members at once, and keeps an object for each."""

    most: int | None = None

    def read(self, size: int | None = -1, /) -> bytes:
        if self.most and size and size > self.most:
            raise _TooLarge
        return super().read(size)


def _bounded_headers() -> type[tarfile.TarInfo]:
    """tarfile reads an extended header whole, and before 3.11.10 takes quadratic time over it."""
    work = 0

    class Header(tarfile.TarInfo):
        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            nonlocal work
            if self.type in _EXTENDED and not 0 <= self.size <= _SMALL_HEADER:
                work += self.size**2
                if self.size < 0 or work > _LARGEST_HEADER**2:
                    raise tarfile.ReadError
            return super()._proc_member(archive)  # type: ignore[misc]

    return Header


class _TooLarge(Exception):
    pass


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
            if (
                _escapes(member.name)
                or not fits
                or not member.open
                or not (stream := member.open())
            ):
                left_out.append(member.name)
                continue
            with stream:
                data = stream.read(allowed.file_bytes + 1)
            if not put(destination.joinpath(*parts), data):
                left_out.append(member.name)
    except _TooLarge:
        limits = f"{allowed.unpacked_bytes // MIB:,} MiB or {allowed.files:,} files"
        raise InputError(name, f"the archive unpacks to more than {limits}.") from None
    except (*_DAMAGE, OSError) as error:
        # An error number means our disk failed, except for a seek that the archive asked for.
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        raise InputError(name, "the archive is damaged or cut short. Send it again.") from None
    return left_out


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]


def _escapes(path: str) -> bool:
    return ".." in _parts(path) or bool(re.match(r"[/\\]|[A-Za-z]:", path))


def _counted(members: Iterable[_Member], allowed: Allowance) -> Iterator[_Member]:
    """Without litter, and for as long as they stay within the allowance."""
    room, count = allowed.unpacked_bytes, 0
    for member in members:
        if _escapes(member.name) or not any(map(is_litter, _parts(member.name))):
            count += 1
            room -= min(max(member.size, 0), allowed.file_bytes)
            if room < 0 or count > allowed.files:
                raise _TooLarge
            yield member


def _is_file_name(part: str) -> bool:
    return "\0" not in part and len(part.encode(errors="replace")) <= 255


def put(path: Path, data: bytes) -> bool:
    """False if the name is too long, or is taken by a folder or leads through a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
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
        yield from _counted(_tar_members(archive, start, allowed), allowed)
        return
    with _Indexed(io.FileIO(archive)) as indexed:
        indexed.most = allowed.index_bytes
        with zipfile.ZipFile(indexed) as packed:
            indexed.most = None
            # A zip states its sizes, so it is refused before anything is written.
            yield from list(_counted(_zip_members(packed, name), allowed))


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


def _tar_members(archive: Path, start: bytes, allowed: Allowance) -> Iterator[_Member]:
    import bz2

    openers: dict[bytes, Callable[..., IO[bytes]]] = {
        b"\x1f\x8b": gzip.open,  # type: ignore[dict-item]
        b"BZ": bz2.open,
        b"\xfd7": lzma.open,
    }
    with openers.get(start[:2], open)(archive, "rb") as stream:
        bounded = _Bounded(stream, allowed.unpacked_bytes)
        header = _bounded_headers()
        with tarfile.open(fileobj=bounded, mode="r|", tarinfo=header) as packed:  # type: ignore[call-overload]
            for count, info in enumerate(packed):
                # tarfile keeps an object for each member, folders and litter too.
                if count > _WITH_LITTER * allowed.files:
                    raise _TooLarge
                if not info.isdir():
                    opener = partial(packed.extractfile, info) if info.isreg() else None
                    yield _Member(info.name, info.size, opener)
        # tarfile takes a file that is cut between two members for a whole one.
        if allowed.unpacked_bytes - bounded.room < packed.offset + tarfile.BLOCKSIZE:
            raise EOFError
        while bounded.read(MIB):  # Reaching the end verifies the checksum.
            pass
