"""How late are the tokens of 500 streams at 50 a second each? It needs Linux, and two cores.

The server is held to one core, and this client reads from the other. A step takes exactly 20 ms,
so each token is due a whole number of steps after the first request arrived. Lateness runs from
then until the kernel has the token in the client's socket. The first request's time is taken just
before it is sent, so the figures err on the high side.
"""

import json
import os
import socket
import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from served import served

STREAMS = int(sys.argv[1]) if sys.argv[1:] else 500
STEP_S, WARM_UP_S, SECONDS = 0.02, 2, 20
SO_TIMESTAMPNS = 35


def ask(connection: socket.socket, tokens: int) -> float:
    body = json.dumps({"prompt": "a short prompt", "max_tokens": tokens, "stream": True})
    head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    request, sent = (head + body).encode(), time.time()
    connection.sendall(request)
    return sent


def read(connection: socket.socket) -> tuple[int, float]:
    """How many tokens have come, and when the last of them did."""
    try:
        data, [(_, _, stamp)], *_ = connection.recvmsg(2**20, 64, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return 0, 0
    seconds, nanoseconds = struct.unpack("ll", stamp)
    return data.count(b"data: {"), seconds + nanoseconds / 1e9


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def measure(url: str, pid: int) -> None:
    address = ("127.0.0.1", int(url.rpartition(":")[2]))
    connections = [socket.create_connection(address) for _ in range(STREAMS)]
    for connection in connections:
        connection.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    ask(connections[0], 1)
    time.sleep(1)
    read(connections[0])
    began = ask(connections[0], 5000)
    for connection in connections[1:]:
        ask(connection, 5000)

    # Reading once in each step finds one token in each socket, with its own time.
    times: list[list[float]] = [[] for _ in connections]
    cpu = cpu_seconds(pid)
    for step in range(round((WARM_UP_S + SECONDS) / STEP_S)):
        time.sleep(max(began + (step + 0.5) * STEP_S - time.time(), 0))
        for own, connection in zip(times, connections, strict=True):
            tokens, came = read(connection)
            # Tokens that are read together all get the time of the last, which is too late.
            own += [came - began] * tokens
    busy = (cpu_seconds(pid) - cpu) / (WARM_UP_S + SECONDS)

    late_ms = []
    for own in map(np.array, times):
        behind = own - STEP_S * np.arange(len(own))
        # A stream's promptest token shows the step at which it joined.
        joined = (behind.min() + STEP_S / 4) // STEP_S * STEP_S
        late_ms += list(1000 * (behind - joined)[own > WARM_UP_S])
    p1, p50, p99, worst = np.percentile(late_ms, (1, 50, 99, 100))
    print(
        f"{STREAMS} streams, {len(late_ms) / SECONDS:,.0f} tokens/s, {busy:.0%} of a core. "
        f"Lateness in ms: p1 {p1:.1f}, median {p50:.1f}, p99 {p99:.1f}, most {worst:.1f}. "
        f"The load average is {os.getloadavg()[0]:.1f}."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        profile, log = Path(temporary, "profile.yaml"), Path(temporary, "log")
        profile.write_text(f"format: 1\nstep_ms: {1000 * STEP_S}\n")
        with served(log, "--profile", profile, "--max-num-seqs", STREAMS) as (url, pid):
            theirs, ours, *_ = os.sched_getaffinity(0)
            os.sched_setaffinity(pid, {theirs})
            os.sched_setaffinity(0, {ours})
            measure(url, pid)
        print(*(line for line in log.read_text().splitlines() if "WARNING" in line), sep="\n")


if __name__ == "__main__":
    main()
