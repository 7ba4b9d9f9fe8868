"""The usual run in one loop, for speed: only slots and the token budget are scarce.

Nobody is preempted then, and only the newest prompt can be partly computed, so a few numbers hold
all of the scheduler's state. A test holds this to the scheduler, to the last bit.
"""

import math
from collections import deque
from collections.abc import Sequence
from heapq import heappop, heappush

from batchlab_reference.simulator.arrivals import Arrivals, Sender
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.settings import Settings
from batchlab_reference.simulator.stepping import Outcome, Watcher, steps_to_reach
from batchlab_reference.simulator.watchers import GapCounts

_FREE_TO_DIFFER = {
    *("max_num_seqs", "max_num_batched_tokens", "kv_tokens", "block_size", "prefix_caching"),
    *("async_scheduling", "graph_max_tokens"),
}


def run(
    requests: Sequence[Request],
    arrivals: Arrivals,
    settings: Settings,
    cost: StepCost,
    watchers: Sequence[Watcher],
) -> Outcome | None:
    """None, with the watchers untouched, if the run needs the scheduler."""
    counters = [watcher for watcher in watchers if isinstance(watcher, GapCounts)]
    changed = {name for name, _ in settings._asdict().items() - Settings._field_defaults.items()}
    if len(counters) < len(watchers) or changed - _FREE_TO_DIFFER:
        return None
    gaps = GapCounts() if counters else None
    if outcome := _serve(requests, Sender(arrivals, len(requests)), settings, cost, gaps):
        for counter in counters:
            counter.counts.update(gaps.counts if gaps else ())
    return outcome


def _serve(
    requests: Sequence[Request],
    sender: Sender,
    settings: Settings,
    cost: StepCost,
    gaps: GapCounts | None,
) -> Outcome | None:
    outcome, due, lag = Outcome(requests), sender.due, settings.async_scheduling
    slots, budget, block = (
        settings.max_num_seqs,
        settings.max_num_batched_tokens,
        settings.block_size,
    )
    graph_tokens, context_ms = settings.graph_max_tokens, cost.context_ms_per_token
    waiting: deque[int] = deque()
    decoding: list[tuple[int, int]] = []  # A heap of each one's last step, and its index.
    running = leaving = clock = context = 0
    newest = prompt_left = 0
    # KV tokens are set aside for each request's full length. If they run out, it may be preempted.
    kv_left, kv_leaving = settings.kv_tokens or math.inf, 0
    now = planned_at = -math.inf

    while due or waiting or running:
        if not running and not waiting:
            now = planned_at = due[0] if due[0] > now else now
        while due and due[0] <= planned_at:
            index, outcome.arrival_ms[index] = sender.send()
            outcome.queued_ms[index] = planned_at
            waiting.append(index)

        # Decodes go first, and prompts get the rest of the budget.
        tokens = decodes = len(decoding)
        prefilled = []
        while (prompt_left or (waiting and running < slots)) and tokens < budget:
            if not prompt_left:
                newest = waiting.popleft()
                prompt_left, output = requests[newest]
                outcome.admitted_ms[newest] = now
                running += 1
                if running > outcome.peak_running:
                    outcome.peak_running = running
                if (kv_left := kv_left - prompt_left - output - block) < 0:
                    return None
            if prompt_left > budget - tokens:
                prompt_left, tokens = prompt_left - (budget - tokens), budget
            else:
                prompt_left, tokens = 0, tokens + prompt_left
                prefilled.append(newest)
        if waiting and len(waiting) > outcome.peak_waiting:
            outcome.peak_waiting = len(waiting)

        # Time the step, with its repeats up to the next end or arrival.
        planned_at = now
        if tokens:
            eager = tokens > graph_tokens
            first_ms = cost.of(tokens - decodes, decodes, context, eager, 1)
            growth_ms = context_ms * decodes
            steps = 1 if tokens > decodes or leaving else decoding[0][0] - clock
            if steps > 1 and due and due[0] < now + steps * (first_ms + growth_ms * steps):
                seen = steps_to_reach(due[0], now, first_ms, growth_ms) + lag
                steps = seen if seen < steps else steps
            if steps > 1:
                planned_at += (steps - 1) * (first_ms + growth_ms * (steps - 2) / 2)
                now += steps * (first_ms + growth_ms * (steps - 1) / 2)
            else:
                now += first_ms
            if gaps and decodes:
                gaps.add(first_ms, growth_ms, steps, decodes)
            clock += steps
            context += steps * decodes
            if eager:
                outcome.eager_steps += steps

        # Hand out the tokens. Those that end keep their slots for a step that is already planned.
        if leaving:
            running, kv_left, leaving, kv_leaving = running - leaving, kv_left + kv_leaving, 0, 0
        for index in prefilled:
            prompt, output = requests[index]
            outcome.first_token_ms[index] = now
            context += prompt
            heappush(decoding, (clock + output - 1, index))
        while decoding and decoding[0][0] == clock:
            index = heappop(decoding)[1]
            prompt, output = requests[index]
            outcome.last_token_ms[index] = now
            sender.answered(now)
            context -= prompt + output - 1
            leaving += 1
            kv_leaving += prompt + output + block
        if not lag:
            planned_at = now
            running, kv_left, leaving, kv_leaving = running - leaving, kv_left + kv_leaving, 0, 0

    outcome.steps, outcome.end_ms = clock, max(outcome.last_token_ms, default=0.0)
    outcome.prefill_tokens = sum(request.prompt_tokens for request in requests)
    return outcome
