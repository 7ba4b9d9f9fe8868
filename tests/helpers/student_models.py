"""Steps 5, 6 and 8 of batching as students model them, as staged scripts. Options pick a reading
or a slip. Nothing here shares code with the grader's own models."""

import heapq
import math
import random
import statistics
from bisect import bisect_right
from collections import deque
from functools import cache
from itertools import accumulate, cycle, islice

from batchlab.core.script_run import ScriptRun


def _between(values):
    low, part = divmod(0.99 * (len(values) - 1), 1)
    return values[int(low)] * (1 - part) + values[min(int(low) + 1, len(values) - 1)] * part


def _rank(share):
    return lambda values: values[math.ceil(share * len(values)) - 1]


# Each takes sorted values.
P99S = {
    "nearest": _rank(0.99),
    "interpolated": _between,
    "higher": lambda values: values[int(0.99 * len(values))],
    "lower": lambda values: values[int(0.99 * (len(values) - 1))],
}
STATISTICS = P99S | {
    "mean": statistics.fmean,
    "median": _rank(0.5),
    "p90": _rank(0.9),
    "p95": _rank(0.95),
}


def script(name, make):
    """It writes `make(requests)`, and crashes where that does."""

    @cache
    def run(requests):
        try:
            return ScriptRun("", 0, files={name: make(requests).encode()})
        except (ValueError, IndexError, ZeroDivisionError) as error:
            return ScriptRun("", 1, stderr=f"Traceback\n{error!r}")

    return lambda model: run(model.requests)


def _ordered(requests, count, order, draw):
    if order == "drawn":
        return draw.choices(requests, k=count)
    chosen = list(islice(cycle(requests), count))
    return draw.sample(chosen, count) if order == "shuffled" else chosen


def _arrivals(kind, rps, count, draw):
    if kind == "poisson":
        return list(accumulate(draw.expovariate(rps / 1000) for _ in range(count)))
    size = {"even": 1, "each second": rps}.get(kind, kind)
    return [index // size * size * 1000 / rps for index in range(count)]


def _serve(requests, arrivals, slots, step, prefill=0):
    """When each request is admitted, and when it ends."""
    now, iteration, running, starts, ends = 0.0, 0, [], [], []
    while len(ends) < len(requests):
        began = now
        while len(starts) < len(requests) and len(running) < slots:
            if arrivals[len(starts)] > began + 1e-6:
                break
            request = requests[len(starts)]
            starts.append(began)
            heapq.heappush(running, iteration + request.output_tokens)
            now += prefill * request.prompt_tokens
        ahead = [running[0] - iteration] if running else []
        if len(starts) < len(requests) and len(running) < slots:
            ahead.append(max(1, math.ceil((arrivals[len(starts)] - now) / step - 1e-9)))
        iteration, now = iteration + min(ahead), now + min(ahead) * step
        while running and running[0] <= iteration:
            heapq.heappop(running)
            ends.append(now)
    return starts, ends


def peak_script(slots=32, arrivals="even", rps=math.inf, seed=1):
    def make(requests):
        times = _arrivals(arrivals, rps, len(requests), random.Random(seed))
        starts, ends = _serve(requests, times, slots, 8)
        peak = max(n - bisect_right(ends, start) for n, start in enumerate(starts, 1))
        return f"max_num_seqs=32 peak_running={peak}"

    return script("maxseqs.txt", make)


def queue_script(
    arrivals="even", count=100, seconds=0, order="file", stop="drain", sampled="always", slots=32,
    step=8, prefill=0, statistic="nearest", wait="admission", seed=1, scale=1,
):  # fmt: skip
    def row(requests, rps):
        draw, size = random.Random(seed), seconds * rps or count
        served = _ordered(requests, size, order, draw)
        times = _arrivals(arrivals, rps, size, draw)
        starts, ends = _serve(served, times, slots, step, prefill)
        end = ends[-1] if stop == "drain" else seconds * 1000 or times[-1] + step
        waits = [
            min(start, end) - at
            + {"admission": 0, "first token": step, "end": request.output_tokens * step}[wait]
            for at, start, request in zip(times, starts, served, strict=True)
            if at <= end and (start <= end or stop != "leave out the queued")
        ]  # fmt: skip
        until = {"while arriving": min(times[-1], end), "until admitted": min(starts[-1], end)}
        last = until.get(sampled, end)
        queue = sum(max(min(s, last) - at, 0) for at, s in zip(times, starts, strict=True)) / last
        if sampled == "by arrivals":
            queue = statistics.fmean(
                max(n - bisect_right(starts, at + step), 0) for n, at in enumerate(times)
            )
        return f"{rps},{queue:.3f},{scale * STATISTICS[statistic](sorted(waits)):.3f}"

    return table_script(row)


def table_script(row):
    def make(requests):
        rows = [row(requests, rps) for rps in (5, 10, 20, 40)]
        return "\n".join(["rps,avg_queue,p99_wait_ms", *rows])

    return script("queue.csv", make)


def _closed_loop(requests, clients, prefill, step, slots, in_bursts, cost):
    """The TTFTs and the throughput. A number for `prefill` is a chunk's size."""
    todo, sent, filling, running, ttfts = deque(requests), deque(), deque(), [], []
    now = iteration = 0
    while todo or sent or filling or running:
        busy = len(sent) + len(filling) + len(running)
        for _ in range(0 if in_bursts and busy else min(clients - busy, len(todo))):
            sent.append((now, todo.popleft()))
        while sent and len(filling) + len(running) < slots:
            at, request = sent.popleft()
            filling.append([request.prompt_tokens, at, request])
        budget, tokens, done = prefill if isinstance(prefill, int) else math.inf, 0, []
        while filling and tokens < budget:
            taken = min(filling[0][0], budget - tokens)
            tokens, filling[0][0] = tokens + taken, filling[0][0] - taken
            if not filling[0][0]:
                done.append((tokens, *filling.popleft()[1:]))
        for so_far, at, request in done:
            own = {"serial": so_far, "unshared": request.prompt_tokens}.get(prefill, tokens)
            ttfts.append(now - at + step + cost * own)
            heapq.heappush(running, iteration + request.output_tokens)
        ahead = 1 if filling else running[0] - iteration
        iteration, now = iteration + ahead, now + ahead * step
        now += 0 if prefill == "unshared" else cost * tokens
        while running and running[0] <= iteration:
            heapq.heappop(running)
    return ttfts, 1000 * sum(request.output_tokens for request in requests) / now


def tune_script(
    traffic="closed loop", prefill="shared", count=100, order="file", step=8, slots=math.inf,
    statistic="nearest", search="until a miss", tried=range(1, 101), default=None, off_by=0,
    throughput_off_by=0, seed=1, target=200, cost=0.05,
):  # fmt: skip
    def make(requests):
        @cache
        def run(clients):
            size = clients if traffic == "one burst" else count
            served = _ordered(requests, size, order, random.Random(seed))
            in_bursts = traffic == "bursts"
            ttfts, tps = _closed_loop(served, clients, prefill, step, slots, in_bursts, cost)
            return STATISTICS[statistic](sorted(ttfts)) <= target, tps

        if search == "all":
            fitting = [clients for clients in tried if run(clients)[0]]
        elif search == "bisection":
            fitting = tried[: bisect_right(tried, False, key=lambda c: not run(c)[0])]
        else:
            fitting = tried[: next((n for n, c in enumerate(tried) if not run(c)[0]), None)]
        best = max(fitting or ([] if default is None else [default])) + off_by
        tps = run(best + throughput_off_by)[1] if best > 0 else 0
        return f"target_ttft_ms=200 max_concurrency={best} throughput_at_target={tps:.2f}"

    return script("tune.txt", make)
