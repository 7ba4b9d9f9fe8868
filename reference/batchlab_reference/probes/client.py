"""One streamed request to an OpenAI-compatible server, with the time of every read."""

import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB
from batchlab_reference.probes.streams import Read, Stream, error_message, parse_stream

KEY_VARIABLE = "BATCHLAB_API_KEY"
PATHS = {"chat": "/chat/completions", "completions": "/completions"}

_MOST_BYTES_A_TOKEN = 4096
_LONGEST_TURN_S = 0.002
_DONE = re.compile(rb"data: ?\[DONE\][\r\n]")
_FAILURES = (requests.RequestException, urllib3.exceptions.HTTPError, OSError)


@dataclass
class Exchange:
    """A request and what came back. Times are in seconds, by `perf_counter`."""

    request: requests.PreparedRequest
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
        self._turns, self._previous = threading.Lock(), threading.Event()
        with requests.Session() as session:
            self._route: Mapping[str, Any] = session.merge_environment_settings(
                self.url, {}, True, None, None
            )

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
        data = json.dumps(body | options).encode()
        request = requests.Request("POST", self.url, self._headers, data=data).prepare()
        return Exchange(request, output_tokens)

    def send(self, exchange: Exchange) -> None:
        """It neither retries nor follows a redirect. A failure is recorded, not raised."""
        request: Any = exchange.request
        request.body = _stamped(request.body, exchange, self._wait_for_turn())
        exchange.begun = exchange.sent = perf_counter()
        try:
            with (
                closing(HTTPAdapter()) as adapter,
                adapter.send(request, timeout=self.timeout_s, **self._route) as response,
            ):
                exchange.status = response.status_code
                self._receive(response, exchange)
        except _FAILURES as error:
            cause = _root(error)
            exchange.stalled = isinstance(cause, TimeoutError) and exchange.sent > exchange.begun
            exchange.failure = f"the connection failed: {getattr(cause, 'strerror', None) or cause}"
        exchange.ended = perf_counter()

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

    def _wait_for_turn(self) -> threading.Event:
        """Start requests one at a time, or threads delay each other after their time stamps."""
        with self._turns:
            self._previous.wait(_LONGEST_TURN_S)
            self._previous = gone = threading.Event()
        return gone

    def _receive(self, response: requests.Response, exchange: Exchange) -> None:
        room = MIB + _MOST_BYTES_A_TOKEN * exchange.output_tokens
        heard, tail = perf_counter(), b""
        # `iter_lines` and `iter_content` wait for a full buffer when a stream is not chunked.
        while data := response.raw.read1(65536, decode_content=True):
            exchange.reads.append((now := perf_counter(), data))
            recent = tail + data
            if _DONE.search(recent):
                return
            if (room := room - len(data)) < 0:
                exchange.failure = "the reply is far longer than max_tokens allows"
                return
            # Comments that keep a connection alive are no progress.
            if recent.find(b"data:", max(len(tail) - 4, 0)) >= 0:
                heard = now
            elif now - heard > self.timeout_s:
                exchange.stalled = True
                return
            tail = recent[-16:]


def _stamped(body: bytes, exchange: Exchange, gone: threading.Event) -> Iterator[bytes]:
    """Start the clock as the body is sent, so that connecting is not counted as latency."""
    exchange.sent = perf_counter()
    yield body
    gone.set()


def _root(error: BaseException) -> BaseException:
    while not (isinstance(error, OSError) and error.errno):
        if (inner := error.__cause__ or error.__context__) is None:
            break
        error = inner
    return error


def _endpoint(url: str, api: str | None) -> tuple[str, str]:
    """The endpoint and its API, from a server's address, its API's base, or the endpoint."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
        requests.Request("POST", url).prepare()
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
