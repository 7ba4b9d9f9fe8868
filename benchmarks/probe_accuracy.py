"""The serving probe's error at 256 streams, against a mock in another process with known delays.

Each TTFT and ITL is compared with the delay that the mock was set to, so the mock's own lateness
counts against the probe. It exits 1 if the p99 of an error is above 2 ms.
"""

import gc
import heapq
import json
import math
import multiprocessing
import os
import select
import socket
import sys
import time

from batchlab_reference.probes import serving, serving_result
from batchlab_reference.probes.client import Client
from batchlab_reference.simulator.arrivals import Load
from batchlab_reference.simulator.metrics import interpolated
from batchlab_reference.simulator.requests import Request

STREAMS, REQUESTS, TOKENS = 256, 768, 50
TTFT_S, ITL_S = 0.2, 0.02
TARGET_MS = 2
CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def reply(tokens, chunked):
    """Each write, after its delay from the request."""

    def framed(*values):
        data = b"".join(b"data: %s\n\n" % json.dumps(value).encode() for value in values)
        return b"%x\r\n%s\r\n" % (len(data), data) if chunked else data

    framing = b"Transfer-Encoding: chunked" if chunked else b"Connection: close"
    token = framed({"choices": [{"text": " word", "finish_reason": None}]})
    end = {"choices": [{"text": "", "finish_reason": "length"}]}
    last = framed(end, {"choices": [], "usage": {"completion_tokens": tokens}})
    return [
        (0, b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n%s\r\n\r\n" % framing),
        *((TTFT_S + index * ITL_S, token) for index in range(tokens)),
        (TTFT_S + tokens * ITL_S, last + b"0\r\n\r\n" * chunked),
    ]


def serve(listener, chunked):
    """One thread, and `select`, whose time-out is finer than a millisecond."""
    gc.disable()
    reading, due = {}, []
    replies = {tokens: reply(tokens, chunked) for tokens in range(TOKENS + 1)}
    while True:
        wait = max(due[0][0] - time.perf_counter(), 0) if due else None
        ready = select.select([listener, *reading], [], [], wait)[0]
        now = time.perf_counter()
        for peer in ready:
            if peer is listener:
                peer = listener.accept()[0]
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                reading[peer] = b""
                continue
            reading[peer] += peer.recv(65536)
            if reading[peer].endswith(b"}"):
                tokens = json.loads(reading.pop(peer).partition(b"\r\n\r\n")[2])["max_tokens"]
                heapq.heappush(due, (now, peer.fileno(), now, peer, replies[tokens]))
        while due and due[0][0] <= time.perf_counter():
            _, number, start, peer, ((_, data), *rest) = heapq.heappop(due)
            peer.sendall(data)
            if rest:
                heapq.heappush(due, (start + rest[0][0], number, start, peer, rest))
            else:
                peer.close()


def errors_ms(chunked):
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        mock = multiprocessing.Process(target=serve, args=(listener, chunked), daemon=True)
        mock.start()
        if len(CORES) > 1:
            # A real server does not take turns with its client on one core.
            os.sched_setaffinity(mock.pid, CORES[:1])
            os.sched_setaffinity(0, CORES[1:])
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = serving.warm_up(Client(url, "mock", None, 10))
            requests, load = [Request(128, TOKENS)] * REQUESTS, Load(math.inf, STREAMS)
            traffic = serving.run(server, requests, load, 0)
        finally:
            mock.kill()
    result = serving_result.document(server, requests, load, traffic, {})
    if result["failed"]:
        sys.exit(max(result["errors"]))
    for warning in result["batchlab"]["warnings"]:
        print(f"Warning: {warning}")
    return {
        "TTFT": [1000 * abs(ttft - TTFT_S) for ttft in result["ttfts"]],
        "ITL": [1000 * abs(gap - ITL_S) for gaps in result["itls"] for gap in gaps],
    }


def main():
    print(f"{STREAMS} streams, TTFT {1000 * TTFT_S:g} ms, ITL {1000 * ITL_S:g} ms")
    print(f"{'Absolute error, ms':24}{'samples':>8}{'median':>8}{'p99':>8}{'max':>8}")
    worst = 0
    for framing in ("chunked", "close-delimited"):
        for metric, errors in errors_ms(framing == "chunked").items():
            figures = [interpolated(errors, percent) for percent in (50, 99, 100)]
            print(f"{framing:18}{metric:6}{len(errors):8,}", *(f"{one:7.2f}" for one in figures))
            worst = max(worst, figures[1])
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(worst > TARGET_MS)


if __name__ == "__main__":
    main()
