"""What a process needs to run the simulated server: a socket, a log, and a way to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from batchlab_reference.errors import InputError
from batchlab_reference.server.app import log
from batchlab_reference.server.clocks import run_in_real_time
from batchlab_reference.server.listening import MAX_CONNECTIONS, serving

# For those that are being turned away, and the process's own files.
_SPARE_FILES = 1024


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        cause = f"the server cannot listen here ({error}). Choose another --port or --host."
        raise InputError(f"{host}, port {port}", cause) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(application: Callable[[], web.Application], listener: socket.socket) -> None:
    """Until Ctrl-C or SIGTERM."""
    line = "%(levelname)s %(asctime)s [batchlab serve] %(message)s"
    logging.basicConfig(stream=sys.stdout, format=line, datefmt="%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)

    async def main() -> None:
        stop = asyncio.Event()
        loop = asyncio.get_running_loop()
        for name in (signal.SIGINT, signal.SIGTERM):
            signal.signal(name, lambda *_: loop.call_soon_threadsafe(stop.set))
        async with serving(application(), listener, _most_connections()):
            # A full collection of all that was imported would hold up a step.
            gc.freeze()
            await stop.wait()

    with suppress(KeyboardInterrupt):
        run_in_real_time(main())


def _most_connections() -> int:
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = min(MAX_CONNECTIONS + _SPARE_FILES, hard % 2**63)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return max(files - _SPARE_FILES, files // 2)
