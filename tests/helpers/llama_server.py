"""A real llama.cpp server on a free port of loopback, for a test or a benchmark."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("LLAMA_DIR") or ROOT / ".llama")
MODEL = "smollm2"


def is_set_up():
    return (HOME / f"smollm2-{os.environ.get('LLAMA_LAYERS') or 4}-layers.gguf").is_file()


@contextmanager
def serving(*options):
    """Its address, once it listens. It may still be loading, which the probe waits for."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [ROOT / "scripts" / "llama-server", "--port", str(port), *map(str, options)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            while not _listens(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(log.read().decode(errors="replace")[-2000:])
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False
