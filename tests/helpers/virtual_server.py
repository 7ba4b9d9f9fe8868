"""The simulated server and its client on one virtual clock.

They talk over a Unix socket, whose bytes are there as soon as they are sent, so times are exact.
"""

import asyncio
import json
import socket
import tempfile
from contextlib import asynccontextmanager
from functools import wraps

import aiohttp

from batchlab_reference.server.clocks import run_in_virtual_time
from batchlab_reference.server.listening import serving


def in_virtual_time(test):
    @wraps(test)
    def run(*arguments, **fixtures):
        return run_in_virtual_time(test(*arguments, **fixtures))

    return run


def now_ms():
    return 1000 * asyncio.get_running_loop().time()


@asynccontextmanager
async def client_of(app, key=None, **limits):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/socket")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        connector = aiohttp.UnixConnector(path, limit=0)
        async with (
            serving(app, listener, **limits),
            aiohttp.ClientSession("http://test", headers=headers, connector=connector) as client,
        ):
            yield client


async def events_of(response):
    """Each event of a stream, after the time at which it came."""
    lines = [(now_ms(), line) async for line in response.content]
    assert [line for _, line in lines[-2:]] == [b"data: [DONE]\n", b"\n"]
    assert {line for _, line in lines[1::2]} == {b"\n"}
    return [(at, json.loads(line[6:])) for at, line in lines if line.startswith(b"data: {")]
