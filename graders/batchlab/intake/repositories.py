"""Reading a student's git repository.

git never sees the repository itself, but an empty one of ours that links to its objects and
branches. So none of its hooks, configuration or attributes can take effect.
"""

import hashlib
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from subprocess import PIPE, Popen
from typing import NamedTuple

from batchlab.core.folder import MAX_FILE_BYTES, is_junk
from batchlab.intake import archives
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, read_bytes

MAX_COMMITS = 10_000
MAX_LISTING_BYTES = 32 * MIB
SECONDS = 60

_LAST_SECOND = 32_000_000_000
_LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:([0-9a-f]{64})\s+size \d+\s*")
# These two say how it is stored, and are all that is taken from a repository's configuration.
_FORMATS = re.compile(rb"(?im)^[ \t]*(objectformat *= *sha256|refstorage *= *reftable)\b")
_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}


class Commit(NamedTuple):
    hash: str
    tree: str
    time: datetime
    """The committer's date, which a student can set."""
    parents: tuple[str, ...]
    branch: str


class Blob(NamedTuple):
    hash: str
    size: int


class Tree(NamedTuple):
    files: dict[str, Blob]
    submodules: dict[str, str]
    """The commit of each, by its path."""


class Written(NamedTuple):
    left_out: list[str]
    """They are past an upload's limits."""
    not_fetched: list[str]
    """They are in Git LFS, and the clone has only their pointers."""


def git_folder(path: Path) -> Path | None:
    """That of a clone, or a bare repository itself."""
    for folder in (path / ".git", path):
        is_linked = path.is_symlink() or folder.is_symlink()
        if not is_linked and os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects"):
            return folder
    return None


class Repository:
    def __init__(self, name: str, folder: Path, stand_in: Path, algorithm: str) -> None:
        self.name, self._folder, self._stand_in, self._algorithm = name, folder, stand_in, algorithm
        self.is_shallow = (folder / "shallow").exists()
        self.tree = cache(self._tree)

    def hashes(self, data: bytes) -> set[str]:
        """Those that a file may have in a commit: as it is, with other line ends, or in LFS."""
        pointer = _LFS % (hashlib.sha256(data).hexdigest().encode(), len(data))
        blobs = (
            b"blob %d\0%s" % (len(b), b) for b in (data, data.replace(b"\r\n", b"\n"), pointer)
        )
        return {hashlib.new(self._algorithm, b, usedforsecurity=False).hexdigest() for b in blobs}

    def commits(self, *revisions: str) -> list[Commit]:
        """The newest first, and each before its parents."""
        options = ("--date-order", "--ignore-missing", "--source", f"--max-count={MAX_COMMITS}")
        said = self._git("log", *options, "--format=%H:%T:%ct:%P:%S", *revisions, "--")
        lines = (line.decode(errors="replace").split(":") for line in said.splitlines())
        return [
            Commit(hash, tree, _date(seconds), tuple(parents.split()), branch)
            for hash, tree, seconds, parents, branch in lines
        ]

    def objects(self, commit: Commit) -> set[str]:
        """The hashes of all that it, or a commit before it, has held."""
        said = self._git("rev-list", "--objects", "--no-object-names", commit.hash, "--")
        return set(said.decode().split())

    def _tree(self, tree: str) -> Tree:
        """Links and junk are left out."""
        found = Tree({}, {})
        for entry in filter(None, self._git("ls-tree", "-rlz", tree).split(b"\0")):
            about, _, path = os.fsdecode(entry).partition("\t")
            mode, kind, hash, size = about.split()
            *folders, name = path.split("/")
            is_odd = not all((*folders, name)) or name in (".", "..", ".git") or "\\" in path
            if is_odd or any(map(is_junk, folders)):
                continue
            if kind == "commit":
                found.submodules[path] = hash
            elif mode.startswith("100"):
                if not size.isdecimal():
                    raise InputError(self.name, f"git lacks the contents of {path[:80]}.")
                found.files[path] = Blob(hash, int(size))
        return found

    def write(self, files: Mapping[str, Blob], destination: Path) -> Written:
        kept: dict[str, Blob] = {}
        room, most = archives.UPLOAD.unpacked_bytes, archives.UPLOAD.files
        for path in sorted(files, key=lambda path: (path.count("/"), files[path].size)):
            if files[path].size <= min(room, MAX_FILE_BYTES) and len(kept) < most:
                kept[path], room = files[path], room - files[path].size
        asked = "".join(f"{blob.hash}\n" for blob in kept.values()).encode()
        limit = archives.UPLOAD.unpacked_bytes + MIB
        said, start = self._git("cat-file", "--batch=", given=asked, limit=limit), 1
        destination.mkdir(parents=True)
        not_fetched = []
        for path, blob in list(kept.items()):
            data = said[start : start + blob.size]
            # Each has an empty line before it, and a line end after it.
            start += blob.size + 2
            if pointer := _LFS_POINTER.fullmatch(data):
                if (whole := self._from_lfs(pointer[1].decode(), room)) is None:
                    not_fetched.append(path)
                else:
                    data, room = whole, room - len(whole)
            if not archives.put(destination / path, data):
                del kept[path]
        return Written(sorted(files.keys() - kept.keys()), not_fetched)

    def _from_lfs(self, hash: str, room: int) -> bytes | None:
        path = self._folder / "lfs/objects" / hash[:2] / hash[2:4] / hash
        with suppress(InputError):
            data = read_bytes(path, min(room, MAX_FILE_BYTES))
            # So a link cannot bring in a file that the student does not know already.
            return data if hashlib.sha256(data).hexdigest() == hash else None
        return None

    def _git(self, *arguments: str, given: bytes = b"", limit: int = MAX_LISTING_BYTES) -> bytes:
        command = ["git", f"--git-dir={self._stand_in}", "-c", "core.commitGraph=false", *arguments]
        environment = _SETTINGS | {"PATH": os.environ.get("PATH", os.defpath)}
        with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as said:
            asked.write(given)
            asked.seek(0)
            with Popen(command, stdin=asked, stdout=PIPE, stderr=said, env=environment) as git:
                (timer := threading.Timer(SECONDS, git.kill)).start()
                try:
                    assert git.stdout
                    # Past the limit, closing the pipe ends git.
                    output = git.stdout.read(limit + 1)
                    git.stdout.close()
                    git.wait()
                finally:
                    timer.cancel()
            if git.returncode or len(output) > limit:
                said.seek(0)
                cause = said.read(200).decode(errors="replace").partition("\n")[0]
                cause = "it needs git 2.45 or later" if "repository extension" in cause else cause
                raise InputError(self.name, f"git cannot read it ({cause or 'it is too large'}).")
        return output


@contextmanager
def opened(name: str, folder: Path) -> Iterator[Repository]:
    if _borrows(folder):
        raise InputError(name, "it borrows commits from another folder. Clone it afresh.")
    config = read_bytes(folder / "config", MIB, name) if (folder / "config").exists() else b""
    formats = b"\n".join(_FORMATS.findall(config)).lower()
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        stand_in = Path(temporary)
        (stand_in / "HEAD").write_bytes(read_bytes(folder / "HEAD", MIB, name))
        own = b"[core]\nrepositoryformatversion = 1\n[extensions]\n%s\n" % formats
        (stand_in / "config").write_bytes(own)
        for part in ("refs", "packed-refs", "reftable", "shallow"):
            if (folder / part).exists():
                (stand_in / part).symlink_to((folder / part).absolute())
        if not (stand_in / "refs").exists():
            (stand_in / "refs").mkdir()
        (stand_in / "objects/info").mkdir(parents=True)
        stores = [folder, *_submodules(folder)]
        for number, store in enumerate(stores):
            (stand_in / f"store{number}").symlink_to((store / "objects").absolute())
        listed = "".join(f"../store{number}\n" for number in range(len(stores)))
        (stand_in / "objects/info/alternates").write_text(listed)
        yield Repository(name, folder, stand_in, "sha256" if b"sha256" in formats else "sha1")


def _borrows(folder: Path) -> bool:
    return os.path.lexists(folder / "objects/info/alternates") or (folder / "objects").is_symlink()


def _submodules(folder: Path) -> Iterator[Path]:
    """The repositories that `git clone --recurse-submodules` has put inside this one."""
    if (folder / "modules").is_symlink():
        return
    for place, inside, _ in os.walk(folder / "modules"):
        if git_folder(path := Path(place)) == path:
            inside.clear()
            yield from [path] * (not _borrows(path))


def _date(seconds: str) -> datetime:
    """One that cannot be read is not on time."""
    known = int(seconds) if seconds.isdecimal() else _LAST_SECOND
    return datetime.fromtimestamp(min(known, _LAST_SECOND), UTC)
