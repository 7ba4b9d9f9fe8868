"""`batchlab serve` as a process of its own, for the benchmarks that measure it."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BATCHLAB = [sys.executable, "-m", "batchlab"]


@contextmanager
def served(log: Path, *options: object) -> Iterator[tuple[str, int]]:
    """Gives its URL and its process id."""
    command = [*BATCHLAB, "serve", "--port=0", *map(str, options)]
    with log.open("w") as out, subprocess.Popen(command, stdout=out) as server:
        try:
            while not (url := re.search(r"http://\S+ ", log.read_text())):
                assert server.poll() is None, "the server did not start"
                time.sleep(0.1)
            yield url[0].strip(), server.pid
        finally:
            server.terminate()
