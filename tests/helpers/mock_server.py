"""A server on loopback that answers each request as a test's script says."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

DONE = b"data: [DONE]\n\n"
TEMPLATE_TOKENS = 7


class Answer(NamedTuple):
    parts: object
    """Pieces of the body. A function among them is called, and may block."""
    status: int = 200
    chunked: bool = True
    ends: bool = True
    headers: tuple = ()


def event(value):
    return b"data: " + json.dumps(value, ensure_ascii=False).encode() + b"\n\n"


def text(piece, finish=None):
    return event({"choices": [{"text": piece, "finish_reason": finish}]})


def delta(finish=None, **fields):
    return event({"choices": [{"delta": fields, "finish_reason": finish}]})


def usage(output, prompt=16, **more):
    counts = {"completion_tokens": output, "prompt_tokens": prompt, **more}
    return event({"choices": [], "usage": counts})


def refusal(status, message):
    return Answer([json.dumps({"error": {"message": message}}).encode()], status)


def honest(body):
    """A word is a token."""
    count, chat = body["max_tokens"], "messages" in body
    words = len((body["messages"][0]["content"] if chat else body["prompt"]).split())
    if chat:
        parts = [
            delta(role="assistant", content=""),
            *[delta(content="a")] * count,
            delta("length"),
        ]
    else:
        parts = [*[text("a")] * count, text("", "length")]
    asked = body.get("stream_options", {}).get("include_usage", False)
    return Answer([*parts, *[usage(count, words + TEMPLATE_TOKENS * chat)] * asked, DONE])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers, body))
        answer = self.server.script(body)
        self.close_connection = True
        with suppress(OSError):
            self.send_response(answer.status)
            self.send_header("Content-Type", "text/event-stream")
            for header in (*answer.headers, *[("Transfer-Encoding", "chunked")] * answer.chunked):
                self.send_header(*header)
            self.end_headers()
            for part in answer.parts:
                if callable(part):
                    part()
                else:
                    self.wfile.write(
                        b"%x\r\n%s\r\n" % (len(part), part) if answer.chunked else part
                    )
            self.wfile.write(b"0\r\n\r\n" * (answer.chunked and answer.ends))

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def mock(script=honest):
    """`seen` holds each request's path, headers and body."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.seen = script, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def refusing():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
