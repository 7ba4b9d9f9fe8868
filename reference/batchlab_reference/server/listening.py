"""Runs an application on a socket, with a log, a limit on connections, and a way to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from batchlab_reference.errors import InputError
from batchlab_reference.server.app import log
from batchlab_reference.server.clocks import run_in_real_time

MAX_CONNECTIONS = 8192
IDLE_SECONDS = 75

# For those that are being turned away, and the process's own files.
_SPARE_FILES = 1024
_FULL = b'{"error": {"message": "The server has too many connections.", "code": 503}}'


@asynccontextmanager
async def serving(
    app: web.Application, listener: socket.socket, most_connections: int = MAX_CONNECTIONS
) -> AsyncIterator[None]:
    runner = web.AppRunner(
        app,
        handler_cancellation=True,
        keepalive_timeout=IDLE_SECONDS,
        shutdown_timeout=0.1,
        access_log=None,
        logger=_http_log,
    )
    await runner.setup()
    handlers = runner.server
    assert handlers

    def accept() -> asyncio.Protocol:
        return handlers() if len(handlers.connections) < most_connections else _TurnAway()

    server = await asyncio.get_running_loop().create_server(accept, sock=listener, backlog=1024)
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()


class _TurnAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        head = b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
        transport.write(head + b"Connection: close\r\n\r\n" + _FULL)
        # Closing before the request has come would reset the connection, and lose the status.
        transport.write_eof()
        asyncio.get_running_loop().call_later(0.5, transport.abort)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A client that sends no proper HTTP is answered with 400, and needs no traceback."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


_http_log = log.getChild("http")
_http_log.addFilter(_is_our_fault)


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
