"""Puts an application on a socket, with a limit on its connections."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from batchlab_reference.server.app import log

MAX_CONNECTIONS = 8192
IDLE_SECONDS = 75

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
