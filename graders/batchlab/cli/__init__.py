"""The `batchlab` command."""

import io
import sys

from batchlab.core.rules import describe
from batchlab_reference.errors import InputError

WRONG_CALL = 2
OUR_FAULT = 3


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        if sys.argv[1:2] == ["check"]:
            from batchlab.cli import check

            sys.exit(check.main(sys.argv[2:]))
        from batchlab.cli._app import build

        build(*sys.argv[1:])(prog_name="batchlab")
    except InputError as error:
        print(f"batchlab: {error}", file=sys.stderr)
        sys.exit(WRONG_CALL)
    except Exception as error:
        # An uncaught exception would exit with 1, which means that the student's work failed.
        print(f"batchlab: could not finish: {describe(error)}", file=sys.stderr)
        sys.exit(OUR_FAULT)
