"""Input that cannot be used, and the one check of a format's version."""


class InputError(Exception):
    """Input that cannot be used. The message names the file, the line if known, and the cause."""

    def __init__(self, source: object, cause: str, line: int | None = None) -> None:
        super().__init__(f"{source}, line {line}: {cause}" if line else f"{source}: {cause}")


class NothingToRead(InputError):
    """The file is missing or empty, so a person could make no more of it than we can."""


def check_format(source: object, version: object, newest: int = 1) -> None:
    """Refuse a file that a later release wrote. Its reader reports any other fault."""
    if type(version) is int and version > newest:
        raise InputError(source, f"format {version} needs a newer batchlab than this one.")
