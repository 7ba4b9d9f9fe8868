"""What vLLM's API server adds: it limits the requests in flight, and deals them out to ranks.

Each data-parallel rank is an engine with its own clock. Ranks that share experts wait for each
other in every step, so they form one group, and a step takes as long as the slowest needs.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

from batchlab_reference.simulator.arrivals import Sender
from batchlab_reference.simulator.requests import SequenceState
from batchlab_reference.simulator.stepping import Engine, Outcome, RepeatedStep, Watcher

# At one instant, steps end, then requests arrive, and then steps begin.
_END, _ARRIVE, _BEGIN = range(3)


class Rank:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.scheduler = engine, engine.scheduler
        self.inbox: deque[tuple[float, SequenceState]] = deque()
        """Those sent to it, with their times, that no step's planning has seen yet."""
        self.unfinished = 0

    @property
    def is_busy(self) -> bool:
        return bool(self.scheduler.running or self.scheduler.waiting)

    @property
    def load(self) -> float:
        """As vLLM scores it: waiting requests count for more once the KV cache is half full."""
        kv, waiting = self.scheduler.kv, len(self.scheduler.waiting) + len(self.inbox)
        return self.unfinished + 6 * waiting * max(0.5 - kv.free / kv.capacity, 0)


class Group:
    """Ranks that step together."""

    def __init__(self, ranks: Sequence[Rank]) -> None:
        self.ranks = ranks
        self.under_way: dict[Rank, RepeatedStep] = {}
        self.event = math.inf, _BEGIN
        self.steps = 0


class Ranks:
    def __init__(
        self,
        engines: Sequence[Engine],
        sender: Sender,
        outcome: Outcome,
        watchers: Sequence[Watcher],
    ) -> None:
        self._sender, self._outcome, self._watchers = sender, outcome, watchers
        self._ranks = deque(map(Rank, engines))
        settings = engines[0].scheduler.settings
        if settings.enable_expert_parallel:
            self._groups = [Group(list(self._ranks))]
        else:
            self._groups = [Group([rank]) for rank in self._ranks]
        self._group_of = {rank: group for group in self._groups for rank in group.ranks}
        self._limit = settings.max_num_queued_reqs or math.inf

    def serve(self, sequence: Callable[[int], SequenceState]) -> None:
        due = self._sender.due
        while True:
            group = min(self._groups, key=lambda group: group.event)
            if due and (due[0], _ARRIVE) < group.event:
                index, time = self._sender.send()
                self._outcome.arrival_ms[index] = time
                self._route(sequence(index), time)
            elif group.under_way:
                self._end(group)
            elif group.event[0] < math.inf:
                self._begin(group)
            else:
                return

    def _route(self, seq: SequenceState, time: float) -> None:
        if sum(rank.unfinished for rank in self._ranks) >= self._limit:
            self._outcome.queued_ms[seq.index] = time
            self._sender.answered(time)
            return
        rank = min(self._ranks, key=lambda rank: rank.load)
        self._ranks.rotate(-1)  # Ties go to each rank in turn.
        rank.inbox.append((time, seq))
        rank.unfinished += 1
        if (group := self._group_of[rank]).event[0] == math.inf:
            group.event = time, _BEGIN

    def _begin(self, group: Group) -> None:
        sender, now = self._sender, group.event[0]
        if not any(rank.is_busy for rank in group.ranks):
            if not any(rank.inbox for rank in group.ranks):
                group.event = math.inf, _BEGIN
                return
            for rank in group.ranks:
                rank.engine.wake(now)

        steps = {}
        for rank in group.ranks:
            while rank.inbox and rank.inbox[0][0] <= rank.engine.planned_at:
                _, seq = rank.inbox.popleft()
                self._outcome.queued_ms[seq.index] = rank.engine.planned_at
                rank.scheduler.waiting.append(seq)
            rank.scheduler.steps = group.steps
            step = steps[rank] = rank.scheduler.schedule()
            rank.unfinished -= len(step.refused)
            for _ in step.refused:
                sender.answered(now)

        unseen = [rank.inbox[0][0] for rank in group.ranks if rank.inbox]
        next_arrival = min(unseen, default=sender.due[0] if sender.due else math.inf)
        if sender.awaits_answers and len(self._groups) > 1:
            next_arrival = -math.inf  # Another group's answer may bring one at any time.
        own = {rank: rank.engine.begin(step, next_arrival) for rank, step in steps.items()}
        pace = _slowest([own[rank] for rank in own if rank.is_busy] or list(own.values()))
        group.event = pace.after(pace.steps), _END
        group.steps += pace.steps if pace.first_ms else 0

        running = sum(len(rank.scheduler.running) for rank in self._ranks)
        waiting = sum(len(rank.scheduler.waiting) for rank in self._ranks)
        for rank, step in steps.items():
            repeated = group.under_way[rank] = RepeatedStep(step, *pace[1:])
            self._outcome.began(repeated, running, waiting)
            for watch in self._watchers:
                watch(repeated, rank.scheduler)

    def _end(self, group: Group) -> None:
        now = group.event[0]
        for rank, repeated in group.under_way.items():
            prefilled, done = rank.engine.end(repeated)
            self._outcome.ended(prefilled, done, now)
            rank.unfinished -= len(done)
            for _ in done:
                self._sender.answered(now)
        group.under_way, group.event = {}, (now, _BEGIN)


def _slowest(repeats: Sequence[RepeatedStep]) -> RepeatedStep:
    """The slowest rank's step, for as long as every rank repeats its own and none overtakes."""
    slowest = max(repeats, key=lambda one: (one.first_ms, one.growth_ms))
    steps = min(one.steps for one in repeats)
    for one in repeats:
        lead_ms, gain_ms = slowest.first_ms - one.first_ms, one.growth_ms - slowest.growth_ms
        if gain_ms * (steps - 1) > lead_ms:
            steps = 1 + int(lead_ms / gain_ms)
    return slowest._replace(steps=steps)
