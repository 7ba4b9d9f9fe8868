"""A run of the serving probe, as `vllm bench serve --save-detailed` would have saved it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from batchlab_reference.formats.serving_results import PROBE_BACKEND
from batchlab_reference.probes import machine
from batchlab_reference.probes.serving import Server, Traffic
from batchlab_reference.probes.streams import Stream
from batchlab_reference.simulator.arrivals import Load
from batchlab_reference.simulator.metrics import Reply, measure, streamed_tpot
from batchlab_reference.simulator.requests import Request

FORMAT = 1

_LATE_MS = 10
_SLOW_CONNECTION_MS = 500
_OFF_BY = 0.1
# No model writes 5,000 tokens a second for one request, but a proxy passes them on that fast.
_LEAST_TPOT_S = 0.0002


def document(
    server: Server,
    requests: Sequence[Request],
    load: Load,
    traffic: Traffic,
    inputs: Mapping[str, Any],
) -> dict[str, Any]:
    """`batchlab` holds `inputs`, the client's own delays, and the warnings."""
    client, exchanges = server.client, traffic.exchanges
    streams = [client.outcome(exchange) for exchange in exchanges]
    times = [[] if stream.error else stream.chunk_times for stream in streams]
    ttfts = [at[0] - one.sent if at else 0 for one, at in zip(exchanges, times, strict=True)]
    itls = [[round(later - earlier, 9) for earlier, later in pairwise(at)] for at in times]
    outputs = [0 if one.error else one.output_tokens or len(one.chunk_times) for one in streams]
    at_once = [
        index
        for index, (gaps, tokens) in enumerate(zip(itls, outputs, strict=True))
        if sum(gaps) < _LEAST_TPOT_S * (tokens - 1)
    ]
    for index in at_once:
        itls[index] = []
    prompts = [
        stream.prompt_tokens or request.prompt_tokens
        for stream, request in zip(streams, requests, strict=True)
    ]
    replies = [
        Reply(1000 * ttft, 1000 * (ttft + sum(gaps)), tokens)
        for ttft, gaps, tokens in zip(ttfts, itls, outputs, strict=True)
        if tokens
    ]
    start = min(exchange.sent for exchange in exchanges)
    end = max(at[-1] if at else one.ended for one, at in zip(exchanges, times, strict=True))
    metrics = measure(replies, end - start, Counter(1000 * gap for gaps in itls for gap in gaps))
    metrics = metrics._replace(tpot_ms=streamed_tpot(replies))
    delays = {
        "p99_send_delay_ms": _p99_ms([one.begun - one.due for one in exchanges]),
        "p99_connect_ms": _p99_ms([one.sent - one.begun for one in exchanges]),
        # One pause is nothing in a long run's time, but may hold up many requests' stamps.
        "p99_pause_ms": max(
            _p99_ms([woke - due for due, woke in traffic.pauses]),
            *(_p99_ms([traffic.pause_before(at[edge]) for at in times if at]) for edge in (0, -1)),
        ),
    }
    warnings = [*_client_warnings(delays, load), *_count_warnings(server, requests, streams)]
    if at_once:
        warnings.append(
            f"{len(at_once):,} of {len(replies):,} replies came all at once, so they are in no "
            "TPOT or ITL, and their TTFT is the time of the whole reply. A proxy may be buffering "
            "the stream."
        )
    if (late_ms := np.median([stream.late_ms for stream in streams])) > _LATE_MS:
        warnings.append(
            f"The server says that it fell behind: half of its replies had a token {late_ms:,.0f} "
            "ms late or more, and a latency may be wrong by as much."
        )
    served = sum(n for n, output in zip(prompts, outputs, strict=True) if output)
    return {
        "backend": PROBE_BACKEND,
        "batchlab": {
            "format": FORMAT,
            "url": client.url,
            "api": client.api,
            **inputs,
            "created": machine.now(),
            "machine": machine.describe(),
            "versions": machine.versions("aiohttp"),
            "client": delays,
            "warnings": server.warnings + warnings,
            "server_tpots_ms": [stream.server_tpot_ms for stream in streams],
        },
        "model_id": client.model,
        **metrics.as_vllm(len(requests), served, *load),
        "input_lens": prompts,
        "output_lens": outputs,
        "ttfts": ttfts,
        "itls": itls,
        "start_times": [exchange.sent - start for exchange in exchanges],
        "errors": [stream.error for stream in streams],
    }


def _p99_ms(seconds: Sequence[float]) -> float:
    return round(1000 * max(float(np.percentile(seconds or [0], 99)), 0), 3)


def _client_warnings(delays: Mapping[str, float], load: Load) -> Iterator[str]:
    late, connect, pause = delays.values()
    # A delay far shorter than the gap between arrivals leaves the load as it was meant.
    if load.rate < math.inf and late > max(_LATE_MS, _OFF_BY * 1000 / load.rate):
        yield (
            f"The client fell behind: it sent requests {late:,.0f} ms late (p99), so the load is "
            "not the one that was asked for."
        )
    if pause > _LATE_MS:
        yield (
            f"The client fell behind: it waited {pause:,.0f} ms for a CPU (p99), and a latency may "
            "be wrong by as much. Give it a core of its own."
        )
    if connect > _SLOW_CONNECTION_MS:
        yield f"Connecting took {connect:,.0f} ms (p99), which is in no latency."


def _count_warnings(
    server: Server, requests: Sequence[Request], streams: Sequence[Stream]
) -> Iterator[str]:
    done = [pair for pair in zip(requests, streams, strict=True) if not pair[1].error]
    counted = [(request, stream) for request, stream in done if stream.output_tokens]
    if len(counted) < len(done):
        yield (
            "The server reports no usage, so each chunk counts as one token, and the prompts' "
            "lengths are those that were asked for."
        )
    for kind in Request._fields:
        asked = sum(getattr(request, kind) for request, stream in counted if getattr(stream, kind))
        found = sum(getattr(stream, kind) or 0 for _, stream in counted)
        if abs(found - asked) > _OFF_BY * asked:
            name = kind.replace("_", " ")
            yield f"The server counted {found:,} {name}, where {asked:,} were asked for."
    cached = sum(max((one.cached_tokens or 0) - server.template_tokens, 0) for _, one in counted)
    if cached > _OFF_BY * sum(request.prompt_tokens for request, _ in counted):
        yield f"{cached:,} prompt tokens came from the server's cache, which flatters the TTFT."
