"""Steps 3 to 5: continuous batching refills a slot as soon as its request ends."""

import math
from collections import deque
from dataclasses import dataclass, field

from lab import STEP_MS, Request, load_requests, save, tokens_per_second
from static import BATCH_SIZE, static_steps

MAX_NUM_SEQS = 32


@dataclass
class Trace:
    steps: int = 0
    peak_running: int = 0
    admitted_at: list[int] = field(default_factory=list)  # an iteration for each request


def serve(requests: list[Request], slots: int, arrivals_ms: list[float] | None = None) -> Trace:
    # A request can first be admitted by the iteration that starts at or after its arrival.
    ready = [math.ceil(at / STEP_MS) for at in arrivals_ms or [0] * len(requests)]
    waiting = deque(zip(ready, requests, strict=True))
    running: list[int] = []  # tokens still to make, for each request that holds a slot
    trace = Trace()
    while waiting or running:
        # Admit.
        while waiting and waiting[0][0] <= trace.steps and len(running) < slots:
            running.append(waiting.popleft()[1].output_tokens)
            trace.admitted_at.append(trace.steps)
        trace.peak_running = max(trace.peak_running, len(running))

        # Decode. Iterations are all alike until a request ends or another can be admitted,
        # so take that many at once. `stride = 1` gives the same result, more slowly.
        next_admission = [waiting[0][0] - trace.steps] if waiting and len(running) < slots else []
        stride = min(running + next_admission)
        trace.steps += stride

        # Retire.
        running = [left - stride for left in running if left > stride]
    return trace


if __name__ == "__main__":
    requests = load_requests()
    before = tokens_per_second(requests, static_steps(requests) * STEP_MS)
    after = tokens_per_second(requests, serve(requests, BATCH_SIZE).steps * STEP_MS)
    save(
        "compare.txt",
        f"static_tps={before:.2f} continuous_tps={after:.2f} speedup={after / before:.3f}",
    )

    peak = serve(requests, MAX_NUM_SEQS).peak_running
    save("maxseqs.txt", f"max_num_seqs={MAX_NUM_SEQS} peak_running={peak}")
