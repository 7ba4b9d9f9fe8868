"""A run in Chrome's Trace Event Format, which Perfetto and chrome://tracing open.

A replica is a process. Its first thread holds the steps, and the others hold the requests, each
with its phases nested in it. A thread is used again once it is free, so a long run has few.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from heapq import heappush, heapreplace
from typing import Any

from batchlab_reference.timeline.lanes import Lane, Lanes
from batchlab_reference.timeline.record import Run

Event = dict[str, Any]
_STEPS = 1


def chrome_trace(run: Run) -> bytes:
    lanes, encode = Lanes(run), json.JSONEncoder(separators=(",", ":")).encode
    parts = _steps(run, lanes.tokens), _requests(lanes.lanes)
    events = ",\n".join(encode(event) for part in parts for event in part)
    about = encode({"title": run.title, "notes": " ".join(run.notes)})
    return f'{{"otherData":{about},"displayTimeUnit":"ms","traceEvents":[\n{events}\n]}}\n'.encode()


def _steps(run: Run, tokens: list[int]) -> Iterator[Event]:
    used: dict[int, int | None] = {}
    for number, (step, count) in enumerate(zip(run.steps, tokens, strict=True), start=1):
        if (pid := _pid(step.replica)) not in used:
            name = "engine" if step.replica is None else f"replica {step.replica}"
            yield {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}}
            yield _thread(pid, _STEPS, "steps")
        event = _slice("step", pid, _STEPS, step.start_ms, step.end_ms, number=number, tokens=count)
        yield event
        at = {"pid": pid, "tid": _STEPS, "ts": event["ts"]}
        if step.used_blocks not in (None, used.get(pid)):
            yield {"name": "KV blocks", "ph": "C", **at, "args": {"in use": step.used_blocks}}
        used[pid] = step.used_blocks
        if run.fault and number == min(run.fault.step or len(tokens), len(tokens)):
            yield {"name": "fault", "ph": "i", "s": "p", **at, "args": {"why": run.fault.message}}


def _requests(lanes: list[Lane]) -> Iterator[Event]:
    free_at: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for lane in sorted(lanes, key=lambda lane: lane.request.arrival_ms):
        request, threads = lane.request, free_at[pid := _pid(lane.replica)]
        times = [request.arrival_ms, *(t for s in lane.spans for t in (s.start_ms, s.end_ms))]
        start_ms, end_ms = min(times), max(times)
        if threads and threads[0][0] < start_ms:
            heapreplace(threads, (end_ms, tid := threads[0][1]))
        else:
            heappush(threads, (end_ms, tid := _STEPS + 1 + len(threads)))
            yield _thread(pid, tid, "requests")
        name = f"request {request.id}" + " (refused)" * request.refused
        name += " (missed a target)" * bool(request.missed)
        facts = {"prompt_tokens": request.prompt_tokens, "missed": " ".join(request.missed)}
        yield _slice(name, pid, tid, start_ms, end_ms, **facts)
        for span in lane.spans:
            work = {"start": span.start, "tokens": span.tokens * span.steps, "cached": span.cached}
            yield _slice(
                span.kind, pid, tid, span.start_ms, span.end_ms, **work if span.steps else {}
            )


def _pid(replica: int | None) -> int:
    """Viewers take 0 for the system's idle process."""
    return 1 + (replica or 0)


def _thread(pid: int, tid: int, name: str) -> Event:
    return {"name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}


def _slice(name: str, pid: int, tid: int, start_ms: float, end_ms: float, **args: object) -> Event:
    # Both ends are rounded, and not the length, or neighbours could overlap by a microsecond.
    start, end = round(1000 * start_ms), round(1000 * end_ms)
    times = {"ts": start, "dur": end - start}
    return {"name": name, "ph": "X", "pid": pid, "tid": tid, **times, "args": args}
