"""One submission to an interview lab, as its rules see it."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from batchlab.core.folder import MAX_FILE_BYTES, MAX_TOTAL_BYTES, Folder
from batchlab.core.memo import Memo
from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB

C = TypeVar("C")
"""A lab's case: the figures that its questions are about."""


class Work(Memo, Generic[C]):
    """A case, and the files that were handed in for it."""

    def __init__(
        self,
        case: C,
        files: Mapping[str, bytes],
        tolerances: Mapping[str, float],
        folder: Folder | None = None,
    ) -> None:
        self.case, self.files, self.tolerances, self._folder = case, files, tolerances, folder

    def find(self, path: str) -> str | None:
        """The path as saved. Letter case means nothing on Windows and macOS."""
        if path in self.files:
            return path
        return next((saved for saved in self.files if saved.lower() == path.lower()), None)

    def read(self, path: str, advice: str = "") -> bytes:
        if saved := self.find(path):
            return self.files[saved]
        if self._folder and path in self._folder.too_large:
            limits = f"{MAX_FILE_BYTES // MIB} MiB a file, and {MAX_TOTAL_BYTES // MIB} MiB in all"
            raise InputError(path, f"the file is too large. A submission may hold {limits}.")
        hint = self._folder.whereabouts(path) if self._folder and "/" not in path else ""
        raise InputError(path, f"the file is missing.{hint or f' {advice}'.rstrip()}")
