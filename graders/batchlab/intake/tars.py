"""Opening a tar file. It has no list of members, so its size is found by reading it through."""

import gzip
import lzma
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tarfile import BLOCKSIZE
from typing import IO, Any

from batchlab_reference.formats.text import MIB

_SIZE, _TYPE = slice(124, 136), 156
_END = bytes(BLOCKSIZE)
_WITHOUT_DATA = b"123456"
_EXTENDED = (b"x", b"g", b"X", b"L", b"K")
_SMALL_HEADER, _LARGEST_HEADER = 1024, 32 * 1024


class TooLarge(Exception):
    """Its text goes on from "the archive"."""


@contextmanager
def opened(archive: Path, most_bytes: int, most_headers: int) -> Iterator[tarfile.TarFile]:
    import bz2

    openers: dict[bytes, Callable[..., Any]] = {
        b"\x1f\x8b": gzip.open,
        b"BZ": bz2.open,
        b"\xfd7": lzma.open,
    }
    with archive.open("rb") as file:
        opener = openers.get(file.read(2), open)
    with opener(archive, "rb") as stream:
        end = _end(stream, most_bytes, most_headers)
        stream.seek(0)
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_bounded_headers()) as packed:
            for count, info in enumerate(packed):
                # An extended header may give another size than the one that was counted.
                if count > most_headers or info.size < 0 or packed.offset > end:
                    raise tarfile.ReadError
            # tarfile takes a damaged header for the end.
            if packed.offset != end:
                raise tarfile.ReadError
            yield packed


def _end(stream: IO[bytes], most_bytes: int, most_headers: int) -> int:
    """Where the members end. This steps over a header far faster than tarfile reads one."""
    offset = headers = read = 0
    ended = False
    # Reading to the last byte verifies the checksum.
    while data := stream.read(MIB):
        start, read = read, read + len(data)
        if read > most_bytes:
            raise TooLarge(f"unpacks to more than {most_bytes // MIB:,} MiB")
        while not ended and offset + BLOCKSIZE <= read:
            header = data[offset - start : offset - start + BLOCKSIZE]
            if ended := header == _END:
                break
            if (headers := headers + 1) > most_headers:
                raise TooLarge(f"lists more than {most_headers:,} files and folders")
            size = 0 if header[_TYPE] in _WITHOUT_DATA else _size(header[_SIZE])
            offset += BLOCKSIZE + size + -size % BLOCKSIZE
    if not ended:
        raise EOFError
    return offset


def _size(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form, for 8 GiB and more.
        return int.from_bytes(field[1:])
    if (size := int(field.partition(b"\0")[0].strip() or b"0", 8)) < 0:
        raise tarfile.ReadError
    return size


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
