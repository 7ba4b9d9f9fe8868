"""One streamed request to an OpenAI-compatible server, with the time of every read."""

import asyncio
import json
import os
import re
import socket
import ssl
import struct
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter, time_ns
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp.helpers import get_env_proxy_for_url
from aiohttp.http import HttpProcessingError
from yarl import URL

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB
from batchlab_reference.probes.streams import Read, Stream, error_message, parse_stream

KEY_VARIABLE = "BATCHLAB_API_KEY"
PATHS = {"chat": "/chat/completions", "completions": "/completions"}

_MOST_BYTES_A_TOKEN = 4096
_DONE = re.compile(rb"data: ?\[DONE\][\r\n]")
# Moving a time-out costs as much as a read, so it moves only after this share of it has passed.
_RENEWAL = 0.01
_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("@ll")
# asyncio asks for 256 KiB, and allocating that much costs more than the read.
_MOST_BYTES_A_READ = 32 * 1024


@dataclass
class Exchange:
    """A request and what came back. Times are in seconds, by `perf_counter`."""

    body: bytes
    output_tokens: int
    due: float = 0
    begun: float = 0
    sent: float = 0
    """When the body left, on an open connection. Latencies count from here."""
    ended: float = 0
    status: int | None = None
    reads: list[Read] = field(default_factory=list)
    failure: str = ""
    stalled: bool = False


Send = Callable[[Exchange], Coroutine[Any, Any, None]]


class Client:
    def __init__(
        self, url: str, model: str, api: str | None, timeout_s: float, key: str | None = None
    ) -> None:
        self.url, self.api = _endpoint(url, api)
        self._may_switch_to_chat = api is None and self.url != url.strip().rstrip("/")
        self.model, self.timeout_s, self._key = model, timeout_s, (key or "").strip()
        self.extras: dict[str, Any] = {
            "ignore_eos": True,
            "stream_options": {"include_usage": True},
        }
        # An idle connection holds one of llama.cpp's few threads, and others would queue behind it.
        self._headers = {
            "Content-Type": "application/json",
            "Accept": "text/event-stream",
            "Accept-Encoding": "identity",
            "Connection": "close",
        }
        if not re.fullmatch(r"[ -~]*", self._key):
            raise InputError(KEY_VARIABLE, "it holds a character that a header cannot carry.")
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"
        self._proxy = _proxy(self.url)
        self._tls = _certificates() if self.url.startswith("https:") else True

    def switch_to_chat(self) -> bool:
        """Switch to the chat endpoint, unless the user chose the API. Returns whether it did."""
        if not self._may_switch_to_chat or self.api == "chat":
            return False
        self.url, self.api = self.url.removesuffix(PATHS[self.api]) + PATHS["chat"], "chat"
        return True

    def prepare(self, prompt: str, output_tokens: int) -> Exchange:
        chat = {"messages": [{"role": "user", "content": prompt}]}
        body = {"model": self.model, **(chat if self.api == "chat" else {"prompt": prompt})}
        options = {"max_tokens": output_tokens, "temperature": 0, "stream": True, **self.extras}
        return Exchange(json.dumps(body | options).encode(), output_tokens)

    @asynccontextmanager
    async def sender(self) -> AsyncIterator[Send]:
        """It neither retries nor follows a redirect. A failure is recorded, not raised."""
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, force_close=True, ssl=self._tls, socket_factory=StampedSocket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        ) as session:
            yield partial(self._send, session, asyncio.Lock())

    def send(self, exchange: Exchange) -> None:
        """One request alone."""

        async def alone() -> None:
            async with self.sender() as send:
                await send(exchange)

        asyncio.run(alone())

    def outcome(self, exchange: Exchange) -> Stream:
        """Success is a `finish_reason` with no error, however the connection ended after it."""
        body = b"".join(data for _, data in exchange.reads).decode(errors="replace")
        stream = parse_stream(exchange.reads if exchange.status == 200 else ())
        if exchange.status not in (200, None):
            stream.error = f"HTTP {exchange.status}: {error_message(body) or 'no reason given'}"
        elif stream.finish_reason or stream.error:
            stream.error = stream.error or "the reply has no tokens" * (not stream.chunk_times)
        elif exchange.stalled:
            stream.error = f"stalled: no event came for {self.timeout_s:g} s"
        elif body.strip() and not re.search(r"^\ufeff?(data|error|event)?:", body, re.MULTILINE):
            stream.error = f"the reply is not a stream of events: {error_message(body)}"
        else:
            stream.error = exchange.failure or "the stream ended unfinished"
        # A server may quote the key that it refused.
        stream.error = (stream.error.replace(self._key, "***") if self._key else stream.error)[:300]
        return stream

    async def _send(
        self, session: aiohttp.ClientSession, turns: asyncio.Lock, exchange: Exchange
    ) -> None:
        # Requests start one at a time, so that reads are stamped between them.
        async with turns:
            await asyncio.sleep(0)
        ARRIVAL.set(Arrival())
        exchange.begun = exchange.sent = perf_counter()
        try:
            async with (
                asyncio.timeout(self.timeout_s) as silence,
                session.post(
                    self.url,
                    data=_stamped(exchange),
                    headers=self._headers | {"Content-Length": str(len(exchange.body))},
                    allow_redirects=False,
                    **self._proxy,
                ) as response,
            ):
                exchange.status = response.status
                await self._receive(response.content, exchange, silence)
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            exchange.stalled = isinstance(error, TimeoutError) and exchange.sent > exchange.begun
            exchange.failure = f"the connection failed: {_cause(error)}"
        exchange.ended = perf_counter()

    async def _receive(
        self, content: aiohttp.StreamReader, exchange: Exchange, silence: asyncio.Timeout
    ) -> None:
        room = MIB + _MOST_BYTES_A_TOKEN * exchange.output_tokens
        arrival, renew_at, tail = ARRIVAL.get(), 0.0, b""
        while data := await content.readany():
            exchange.reads.append((now := arrival.at or perf_counter(), data))
            recent = tail + data
            if _DONE.search(recent):
                return
            if (room := room - len(data)) < 0:
                exchange.failure = "the reply is far longer than max_tokens allows"
                return
            # Comments that keep a connection alive are no progress.
            is_progress = now > renew_at and recent.find(b"data:", max(len(tail) - 4, 0)) >= 0
            if is_progress and not silence.expired():
                renew_at = now + _RENEWAL * self.timeout_s
                clock = asyncio.get_running_loop().time()
                silence.reschedule(clock + (1 + _RENEWAL) * self.timeout_s)
            tail = recent[-16:]


async def _stamped(exchange: Exchange) -> AsyncIterator[bytes]:
    """Start the clock as the body is sent, so that connecting is not counted as latency."""
    exchange.sent = perf_counter()
    yield exchange.body


def _cause(error: BaseException) -> str:
    """In plain words, since the library's own name its classes."""
    match error:
        case aiohttp.ClientConnectorError():
            return _cause(error.os_error)
        case aiohttp.ClientPayloadError():
            return "the server cut the stream short, or garbled it"
        case aiohttp.ServerDisconnectedError():
            return "the server closed it without an answer"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered with HTTP {error.status}"
        case aiohttp.ClientResponseError() | HttpProcessingError():
            return "the reply is not valid HTTP"
        case aiohttp.InvalidURL():
            return "the address of the server or the proxy is not valid"
        case TimeoutError():
            return "timed out"
        case ConnectionError(errno=int(number)):
            return os.strerror(number)
    return str(getattr(error, "strerror", None) or error)


def _proxy(url: str) -> dict[str, Any]:
    """Found once. `trust_env` would start a thread for each request, and send .netrc's logins."""
    try:
        proxy, login = get_env_proxy_for_url(URL(url))
    except LookupError:
        return {}
    except ValueError:
        raise InputError(url, "this address, or that of a proxy variable, is not valid.") from None
    return {"proxy": proxy, "proxy_auth": login}


def _certificates() -> ssl.SSLContext:
    """Without this variable, ssl takes $SSL_CERT_FILE or the system's own."""
    try:
        return ssl.create_default_context(cafile=(path := os.environ.get("REQUESTS_CA_BUNDLE")))
    except OSError as error:
        raise InputError(path, f"the certificates cannot be read ({error.strerror}).") from None


def _endpoint(url: str, api: str | None) -> tuple[str, str]:
    """The endpoint and its API, from a server's address, its API's base, or the endpoint."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
        parts.hostname.encode("idna")
    except ValueError:
        raise InputError("--url", "give the server's address, as in http://HOST:PORT.") from None
    if "@" in parts.netloc or parts.query:
        cause = "the address is saved, so it may hold neither a password nor a query"
        raise InputError("--url", f"{cause}. Put a key in ${KEY_VARIABLE}.")
    path = parts.path.rstrip("/")
    if named := next((name for name, end in PATHS.items() if path.endswith(end)), None):
        if api not in (None, named):
            raise InputError("--api", f"--url names the endpoint for {named}.")
        api = named
    else:
        api = api or "completions"
        path += ("" if re.search(r"/v\d\w*(/|$)", path) else "/v1") + PATHS[api]
    return f"{parts.scheme}://{parts.netloc}{path}", api


class Arrival:
    at = 0.0
    """When the data of the latest read came, by `perf_counter`."""


ARRIVAL = ContextVar[Arrival]("arrival")
"""Where the sockets that this task opens leave their times."""


class StampedSocket(socket.socket):
    """It notes when data arrived. Linux knows, so a client that reads late is still right."""

    def __init__(self, address_info: tuple[Any, ...]) -> None:
        super().__init__(*address_info[:3])
        self._arrival = ARRIVAL.get()
        if sys.platform == "linux":
            with suppress(OSError):
                self.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    if sys.platform == "linux":

        def recv(self, size: int, flags: int = 0, /) -> bytes:
            data, stamps, _, _ = self.recvmsg(min(size, _MOST_BYTES_A_READ), 64, flags)
            self._note(stamps)
            return data

        def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
            """TLS reads with this."""
            count, stamps, _, _ = self.recvmsg_into(
                [memoryview(buffer)[: nbytes or None]], 64, flags
            )
            self._note(stamps)
            return count

    def _note(self, stamps: list[tuple[int, int, bytes]]) -> None:
        wall_ns, now, age = time_ns(), perf_counter(), 0.0
        for _, _, stamp in stamps:
            seconds, nanoseconds = _TIMESPEC.unpack(stamp)
            age = (wall_ns - seconds * 10**9 - nanoseconds) / 1e9
        # The stamp is by the wall clock, which may have been set since. Times never run backwards.
        self._arrival.at = max(now - max(age, 0), self._arrival.at)
