"""Reading a student's git repository.

git never sees the repository itself, but an empty one of ours that links to its objects and
branches. So none of its hooks, configuration or attributes can take effect.
"""

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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


class Blob(NamedTuple):
    hash: str
    size: int


def git_folder(path: Path) -> Path | None:
    """That of a clone, or a bare repository itself."""
    for folder in (path / ".git", path):
        is_linked = path.is_symlink() or folder.is_symlink()
        if not is_linked and os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects"):
            return folder
    return None


def blob_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


class Repository:
    def __init__(self, name: str, stand_in: Path) -> None:
        self.name, self._stand_in = name, stand_in
        self.files = cache(self._files)

    def commits(self) -> list[Commit]:
        """Those that the checked-out branch has stood at, the newest first."""
        options = ("--first-parent", f"--max-count={MAX_COMMITS}", "--format=%H %T %ct")
        lines = map(str.split, self._git("log", *options, "HEAD", "--").decode().splitlines())
        return [Commit(hash, tree, _date(*seconds)) for hash, tree, *seconds in lines]

    def _files(self, commit: Commit) -> dict[str, Blob]:
        """Links, submodules and junk are left out."""
        found = {}
        for entry in filter(None, self._git("ls-tree", "-rlz", commit.tree).split(b"\0")):
            about, _, path = os.fsdecode(entry).partition("\t")
            mode, _, hash, size = about.split()
            *folders, name = path.split("/")
            if not mode.startswith("100") or any(map(is_junk, folders)) or name == ".git":
                continue
            if not size.isdecimal():
                raise InputError(self.name, f"git lacks the contents of {path[:80]}.")
            if all((*folders, name)) and name not in (".", "..") and "\\" not in path:
                found[path] = Blob(hash, int(size))
        return found

    def write(self, files: Mapping[str, Blob], destination: Path) -> list[str]:
        """Returns the names of those that were left out, as they are past an upload's limits."""
        kept: dict[str, Blob] = {}
        room, most = archives.UPLOAD.unpacked_bytes, archives.UPLOAD.files
        for path in sorted(files, key=lambda path: (path.count("/"), files[path].size)):
            if files[path].size <= min(room, MAX_FILE_BYTES) and len(kept) < most:
                kept[path], room = files[path], room - files[path].size
        asked = "".join(f"{blob.hash}\n" for blob in kept.values()).encode()
        limit = archives.UPLOAD.unpacked_bytes + MIB
        data, start = self._git("cat-file", "--batch=", given=asked, limit=limit), 1
        destination.mkdir(parents=True)
        for path, blob in list(kept.items()):
            if not archives.put(destination / path, data[start : start + blob.size]):
                del kept[path]
            # Each has an empty line before it, and a line end after it.
            start += blob.size + 2
        return sorted(files.keys() - kept.keys())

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
                cause = "it has no commit" if "bad revision 'HEAD'" in cause else cause
                raise InputError(self.name, f"git cannot read it ({cause or 'it is too large'}).")
        return output


@contextmanager
def opened(name: str, folder: Path) -> Iterator[Repository]:
    if os.path.lexists(folder / "objects/info/alternates") or (folder / "objects").is_symlink():
        raise InputError(name, "it borrows commits from another folder. Clone it afresh.")
    with tempfile.TemporaryDirectory(prefix="batchlab-") as temporary:
        stand_in = Path(temporary)
        (stand_in / "HEAD").write_bytes(read_bytes(folder / "HEAD", MIB, name))
        for part in ("objects", "refs", "packed-refs", "shallow"):
            if (folder / part).exists():
                (stand_in / part).symlink_to((folder / part).absolute())
        if not (stand_in / "refs").exists():
            (stand_in / "refs").mkdir()
        yield Repository(name, stand_in)


def _date(seconds: str = "") -> datetime:
    """One that cannot be read is not on time."""
    known = int(seconds) if seconds.isdecimal() else _LAST_SECOND
    return datetime.fromtimestamp(min(known, _LAST_SECOND), UTC)
