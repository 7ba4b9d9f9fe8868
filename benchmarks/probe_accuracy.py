"""The serving probe's error at 256 streams, against a mock in another process with known delays.

Each TTFT and ITL is compared twice: with the times at which the mock really wrote, which gives the
probe's own error, and with the delays that the mock was set to, which adds the mock's lateness.
It exits 1 if the p99 of either is above 2 ms. It needs Linux.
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
from itertools import pairwise
from struct import unpack

import numpy as np

from batchlab_reference.probes import serving, serving_result
from batchlab_reference.probes.client import Client
from batchlab_reference.simulator.arrivals import Load
from batchlab_reference.simulator.requests import Request

STREAMS, REQUESTS, TOKENS = 256, 768, 50
TTFT_S, ITL_S = 0.2, 0.02
TARGET_MS = 2
CORES = sorted(os.sched_getaffinity(0))
SO_TIMESTAMPNS = 35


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


def receive(peer):
    """The data, and when the kernel got it."""
    data, stamps, _, _ = peer.recvmsg(65536, 64)
    ages = [time.time() - s - ns / 1e9 for *_, stamp in stamps for s, ns in [unpack("ll", stamp)]]
    return data, time.perf_counter() - sum(ages)


def serve(listener, chunked, report):
    """One thread, and `select`, whose time-out is finer than a millisecond."""
    gc.disable()
    reading, due, written = {}, [], {}
    replies = {tokens: reply(tokens, chunked) for tokens in range(TOKENS + 1)}
    while True:
        wait = max(due[0][0] - time.perf_counter(), 0) if due else None
        for peer in select.select([report, listener, *reading], [], [], wait)[0]:
            if peer is report:
                report.send(written)
                return
            if peer is listener:
                peer = listener.accept()[0]
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                reading[peer] = b""
                continue
            data, start = receive(peer)
            reading[peer] += data
            if reading[peer].endswith(b"}"):
                body = reading.pop(peer).partition(b"\r\n\r\n")[2]
                parts, written[body] = replies[json.loads(body)["max_tokens"]], []
                heapq.heappush(due, (start, peer.fileno(), start, peer, parts, written[body]))
        while due and due[0][0] <= time.perf_counter():
            _, number, start, peer, ((_, data), *rest), times = heapq.heappop(due)
            times.append(time.perf_counter() - start)
            peer.sendall(data)
            if rest:
                heapq.heappush(due, (start + rest[0][0], number, start, peer, rest, times))
            else:
                peer.close()


def errors_ms(chunked):
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        ours, theirs = multiprocessing.Pipe()
        mock = multiprocessing.Process(target=serve, args=(listener, chunked, theirs), daemon=True)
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
            ours.send("report")
            written = ours.recv()
        finally:
            mock.kill()
    result = serving_result.document(server, requests, load, traffic, {})
    if result["failed"]:
        sys.exit(max(result["errors"]))
    for warning in result["batchlab"]["warnings"]:
        print(f"Warning: {warning}")
    # The first write is the header, and the last holds no token.
    tokens = [written[exchange.body][1:-1] for exchange in traffic.exchanges]
    ttfts, itls = result["ttfts"], [gap for gaps in result["itls"] for gap in gaps]
    gaps = [later - earlier for times in tokens for earlier, later in pairwise(times)]
    if len(itls) != len(gaps):
        sys.exit("The probe missed tokens.")
    pairs = {
        ("TTFT", "written"): zip(ttfts, (times[0] for times in tokens), strict=True),
        ("ITL", "written"): zip(itls, gaps, strict=True),
        ("TTFT", "set"): ((ttft, TTFT_S) for ttft in ttfts),
        ("ITL", "set"): ((gap, ITL_S) for gap in itls),
    }
    return {key: [1000 * abs(seen - true) for seen, true in pair] for key, pair in pairs.items()}


def main():
    print(f"{STREAMS} streams, TTFT {1000 * TTFT_S:g} ms, ITL {1000 * ITL_S:g} ms")
    print(f"{'Absolute error, ms':23}{'against':8}{'samples':>8}{'median':>8}{'p99':>8}{'max':>8}")
    worst = 0
    for framing in ("chunked", "close-delimited"):
        for (metric, against), errors in errors_ms(framing == "chunked").items():
            figures = np.percentile(errors, (50, 99, 100)).tolist()
            label = f"{framing:17}{metric:6}{against:8}{len(errors):8,}"
            print(label, *(f"{one:7.2f}" for one in figures))
            worst = max(worst, figures[1])
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(worst > TARGET_MS)


if __name__ == "__main__":
    main()
