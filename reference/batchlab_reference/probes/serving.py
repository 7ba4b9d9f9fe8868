"""Load for a server: an open loop at a rate, or a closed loop at a concurrency."""

import asyncio
import gc
import random
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

from batchlab_reference.errors import InputError
from batchlab_reference.probes.client import KEY_VARIABLE, Client, Exchange, Send
from batchlab_reference.simulator.arrivals import ClosedLoop, Load
from batchlab_reference.simulator.requests import Request

MOST_AT_ONCE = 4096

_TRIAL = Request(prompt_tokens=16, output_tokens=4)
_PULSE_S = 0.01
_HINTS = {
    401: f" Is the key in ${KEY_VARIABLE}?",
    403: f" Is the key in ${KEY_VARIABLE}?",
    404: " Check --url, --model and --api.",
    503: " Try again when the model has loaded.",
}
# Words so common that tokenizers give each one token, with or without a space before it.
_WORDS = """
the of and to in is it for on with as at by from or an be this that not are was we you he they
but all can one two new old time day year work way man world life hand part place case point
home water room book word line side end name city car air light long high good first last
""".split()  # noqa: SIM905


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
        """The longest pause that may have delayed this time stamp."""
        after = bisect_right(self.pauses, stamp, key=attrgetter("due"))
        recent = self.pauses[max(after - 2, 0) : after]
        return max((woke - due for due, woke in recent if woke > stamp - _PULSE_S), default=0)


def warm_up(
    client: Client, on_wait: Callable[[], object] = lambda: None, wait_s: float = 30
) -> Server:
    """Send a short request, which is in no figure, to find out what the server accepts."""
    deadline, waited = time.monotonic() + min(wait_s, client.timeout_s), False
    while True:
        trial = client.prepare(_prompt_of(_TRIAL.prompt_tokens), _TRIAL.output_tokens)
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
        client.prepare(_prompt_of(prompt_tokens - server.template_tokens), output_tokens)
        for prompt_tokens, output_tokens in requests
    ]
    with _without_collection():
        pauses = asyncio.run(_drive(client, exchanges, load.arrivals(len(exchanges), seed)))
    return Traffic(exchanges, pauses)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Collecting garbage would delay time stamps."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


async def _drive(
    client: Client, exchanges: Sequence[Exchange], arrivals: ClosedLoop | Sequence[float]
) -> list[Pause]:
    async with client.sender() as send:
        if isinstance(arrivals, ClosedLoop):
            load = asyncio.create_task(_closed_loop(send, exchanges, arrivals.clients))
        else:
            load = asyncio.create_task(_open_loop(send, exchanges, arrivals))
        pauses, woke = [], time.perf_counter()
        try:
            while not load.done():
                await asyncio.sleep(_PULSE_S)
                due, woke = woke + _PULSE_S, time.perf_counter()
                pauses.append(Pause(due, woke))
        finally:
            # After Ctrl-C, the streams must end before their session does.
            load.cancel()
            await load
    return pauses


async def _open_loop(send: Send, exchanges: Sequence[Exchange], times_ms: Sequence[float]) -> None:
    room, start = asyncio.Semaphore(MOST_AT_ONCE), time.perf_counter()
    async with asyncio.TaskGroup() as streams:
        for exchange, time_ms in zip(exchanges, times_ms, strict=True):
            exchange.due = start + time_ms / 1000
            await asyncio.sleep(exchange.due - time.perf_counter())
            await room.acquire()
            streams.create_task(send(exchange)).add_done_callback(lambda _: room.release())


async def _closed_loop(send: Send, exchanges: Sequence[Exchange], clients: int) -> None:
    waiting = iter(exchanges)

    async def take_turns() -> None:
        for exchange in waiting:
            exchange.due = time.perf_counter()
            await send(exchange)

    async with asyncio.TaskGroup() as streams:
        for _ in range(min(clients, len(exchanges))):
            streams.create_task(take_turns())


def _prompt_of(tokens: int) -> str:
    """A new prompt each time, whatever the seed, so that no prompt cache can shorten the TTFT."""
    return " ".join(random.Random().choices(_WORDS, k=max(tokens, 1)))
