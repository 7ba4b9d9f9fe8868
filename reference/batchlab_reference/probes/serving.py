"""Load for a server: an open loop at a rate, or a closed loop at a concurrency."""

import gc
import sys
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

from batchlab_reference.errors import InputError
from batchlab_reference.probes import prompts
from batchlab_reference.probes.client import KEY_VARIABLE, Client, Exchange
from batchlab_reference.simulator.arrivals import ClosedLoop, Load
from batchlab_reference.simulator.requests import Request

MOST_AT_ONCE = 4096

_TRIAL = Request(prompt_tokens=16, output_tokens=4)
_PULSE_S = 0.01
_TURN_S = 0.0005
_HINTS = {
    401: f" Is the key in ${KEY_VARIABLE}?",
    403: f" Is the key in ${KEY_VARIABLE}?",
    404: " Check --url, --model and --api.",
    503: " Try again when the model has loaded.",
}


class Server(NamedTuple):
    """A client, and what its warm-up request found out about the server."""

    client: Client
    template_tokens: int
    """What the server adds to a prompt: a chat template, or a token that opens the text."""
    warnings: list[str]


class Pause(NamedTuple):
    """A short sleep. When it overruns, the time stamp of a read may be late by as much."""

    due: float
    woke: float


class Traffic(NamedTuple):
    exchanges: list[Exchange]
    pauses: list[Pause]

    def pause_before(self, stamp: float) -> float:
        """The longest pause that may have delayed this time stamp. Threads wake in any order."""
        after = bisect_right(self.pauses, stamp, key=attrgetter("due"))
        recent = self.pauses[max(after - 2, 0) : after]
        return max((woke - due for due, woke in recent if woke > stamp - _PULSE_S), default=0)


def warm_up(
    client: Client, on_wait: Callable[[], object] = lambda: None, wait_s: float = 30
) -> Server:
    """Send a short request, which is in no figure, to find out what the server accepts."""
    deadline, waited = time.monotonic() + min(wait_s, client.timeout_s), False
    while True:
        trial = client.prepare(prompts.text_of(_TRIAL.prompt_tokens), _TRIAL.output_tokens)
        client.send(trial)
        reply = client.outcome(trial)
        if trial.status == 503 and time.monotonic() < deadline:
            if not waited:
                on_wait()
            waited = True
            time.sleep(wait_s / 60)
        elif trial.status in (400, 422) and client.extras:
            named = (key for key in client.extras if key in reply.error)
            del client.extras[next(named, next(iter(client.extras)))]
        elif trial.status not in (404, 405) or not client.switch_to_chat():
            break
    status = trial.status or 0
    # Every request would fail like this. Other failures may pass, and are measured.
    if (
        (not status and not trial.stalled)
        or status == 503
        or (300 <= status < 500 and status != 429)
    ):
        raise InputError(client.url, f"{reply.error.rstrip('.')}.{_HINTS.get(status, '')}")
    warnings = [f"The warm-up request failed: {reply.error}"] * bool(reply.error)
    if "ignore_eos" not in client.extras:
        warnings.append("The server refuses ignore_eos, so replies may end early.")
    return Server(client, max((reply.prompt_tokens or 0) - _TRIAL.prompt_tokens, 0), warnings)


def run(server: Server, requests: Sequence[Request], load: Load, seed: int) -> Traffic:
    """Send the requests. They are built before the clock starts, and parsed after it stops."""
    client = server.client
    exchanges = [
        client.prepare(prompts.text_of(prompt_tokens - server.template_tokens), output_tokens)
        for prompt_tokens, output_tokens in requests
    ]
    arrivals = load.arrivals(len(exchanges), seed)
    with _undisturbed():
        if isinstance(arrivals, ClosedLoop):
            driver = _started(_closed_loop, client, exchanges, arrivals.clients)
        else:
            driver = _started(_open_loop, client, exchanges, arrivals)
        pauses, woke = [], time.perf_counter()
        while driver.is_alive():
            time.sleep(_PULSE_S)
            due, woke = woke + _PULSE_S, time.perf_counter()
            pauses.append(Pause(due, woke))
    if not all(exchange.ended for exchange in exchanges):
        raise RuntimeError("the client broke down before every request had ended.")
    return Traffic(exchanges, pauses)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep garbage collection and the usual 5 ms thread switch from delaying time stamps."""
    turn_s, was_collecting = sys.getswitchinterval(), gc.isenabled()
    sys.setswitchinterval(_TURN_S)
    gc.disable()
    try:
        yield
    finally:
        sys.setswitchinterval(turn_s)
        if was_collecting:
            gc.enable()


def _open_loop(client: Client, exchanges: Sequence[Exchange], times_ms: Sequence[float]) -> None:
    room = threading.Semaphore(MOST_AT_ONCE)

    def send(exchange: Exchange) -> None:
        try:
            client.send(exchange)
        finally:
            room.release()

    start, threads = time.perf_counter(), []
    for exchange, time_ms in zip(exchanges, times_ms, strict=True):
        exchange.due = start + time_ms / 1000
        time.sleep(max(exchange.due - time.perf_counter(), 0))
        room.acquire()
        threads.append(_started(send, exchange))
    for thread in threads:
        thread.join()


def _closed_loop(client: Client, exchanges: Sequence[Exchange], clients: int) -> None:
    waiting = deque(exchanges)

    def take_turns() -> None:
        while True:
            try:
                exchange = waiting.popleft()
            except IndexError:
                return
            exchange.due = time.perf_counter()
            client.send(exchange)

    for thread in [_started(take_turns) for _ in range(min(clients, len(exchanges)))]:
        thread.join()


def _started(target: Callable[..., None], *arguments: object) -> threading.Thread:
    # A daemon, so that Ctrl-C need not wait for open streams.
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
