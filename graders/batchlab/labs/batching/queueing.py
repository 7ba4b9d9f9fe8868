"""Step 6: the queue and the wait against the arrival rate."""

from collections.abc import Sequence
from statistics import quantiles
from typing import NamedTuple

from batchlab.kit import Failed, Number, Values, printable
from batchlab.labs.batching.experiments import Experiment
from batchlab.labs.batching.mistakes import Mistake, failure, replay_failure
from batchlab.labs.batching.readings import round_step_ms
from batchlab.labs.batching.results import QUEUE, STATIC, Output
from batchlab.labs.batching.work import BatchingWork, NoResult
from batchlab.labs.batching.workloads import SIZE
from batchlab_reference.simulator.requests import Requests
from batchlab_reference.solutions.batching.model import (
    MAX_NUM_SEQS,
    RATES,
    STEP_MS,
    Load,
    Model,
    Statistic,
    p99,
    queue_key,
)

_SLOW, _FAST = RATES[0], RATES[-1]
# At 5 rps this outlasts the arrival of 32 requests (6.4 s), but not of the whole list (20 s).
_HOLD_S = 13
_SHORT_HOLD_S = 11
"""Even at twice this, the long replies of two passes over the list do not fill 64 slots."""
_PLACES = (0, 30)
"""Where the long replies begin. A script with random numbers may be unlucky in one place."""
_TOO_FEW, _TOO_MANY = 19, 48
"""Chance does not put an estimate of 32 slots this far out."""
_LONG_WAIT_S = 3
_NO_WAIT_S = 0.5
"""Even with a slot free, a request may wait for an iteration and its prefill to end."""
_ALL_LONG, _ALL_TAKEN = "every reply is long", "32 long replies in a row take every slot"


class Queue(Experiment):
    """The models that we know have even arrivals, and a usual way to take the p99."""

    result = QUEUE

    def __init__(self, work: BatchingWork) -> None:
        super().__init__(work)
        self.queues, self.waits = _columns(self.values)

    def waits_are(self, statistic: Statistic, step_ms: float) -> bool:
        """Whether the file's waits are this statistic of those under even arrivals."""
        loads = _even_loads(self.work.visible, step_ms)
        return self._waits_fit(self.waits, loads, statistic, step_ms)

    def _waits_fit(
        self, waits: dict[int, Number], loads: dict[int, Load], statistic: Statistic, step_ms: float
    ) -> bool:
        """Within an iteration, since a wait may be taken at either end of one."""
        pairs = ((waits[rps], statistic(load.waits_ms)) for rps, load in loads.items())
        return all(
            wait.near(ms, self.work.tolerance) or abs(wait.value - ms) <= step_ms
            for wait, ms in pairs
        )

    def is_a_known_models(self, model: Model, values: Values) -> bool:
        (queues, waits), tolerance = _columns(values), self.work.tolerance
        for step_ms in self.work.step_times:
            loads, ways = _even_loads(model, step_ms), (p99, _interpolated_p99, max)
            if any(self._waits_fit(waits, loads, way, step_ms) for way in ways) and all(
                queues[rps].near(load.avg_queue, tolerance)
                # Sampling before admission also counts each request once as it arrives.
                or queues[rps].near(
                    load.avg_queue + len(model.requests) / load.schedule.iterations, tolerance
                )
                for rps, load in loads.items()
            ):
                return True
        return False

    def _confirm(self, writer: Output) -> bool:
        return self._is_known_on_both(writer) or QueueReplays(self.work, writer).confirm()

    def why_it_falls(self, slow: int, fast: int) -> Failed:
        return failure(
            f"queue.csv: p99_wait_ms falls from {self.waits[slow]} at {slow} rps to "
            f"{self.waits[fast]} at {fast} rps.",
            Mistake.WAIT_FALLS,
        )

    def why_it_is_flat(self) -> Failed:
        return Failed(
            f"queue.csv: p99_wait_ms is {self.waits[40]} at 40 rps, no more than at 5. Do "
            "arrivals follow the rate, and do requests wait when all 32 slots are taken?",
            Mistake.TOO_LITTLE_WAITING,
        )

    def misfit(self, column: str, mistake: Mistake, problem: str) -> Failed:
        """The failure of that column at the highest rate."""
        return self.work.misfit(QUEUE, [queue_key(column, RATES[-1])], mistake, problem=problem)


def _columns(values: Values) -> list[dict[int, Number]]:
    """The queues and the waits, by rate."""
    return [{r: values[queue_key(key, r)] for r in RATES} for key in ("avg_queue", "p99_wait_ms")]


def _even_loads(model: Model, step_ms: float) -> dict[int, Load]:
    return {rps: model.load(model.even_arrivals(rps), step_ms) for rps in RATES}


def _interpolated_p99(waits: Sequence[float]) -> float:
    """As NumPy takes it by default."""
    return quantiles(waits, n=100, method="inclusive")[-1] if len(waits) > 1 else waits[0]


class AtRate(NamedTuple):
    """A row of queue.csv."""

    rps: int
    queue: float
    wait_s: float

    @property
    def times_the_mean(self) -> float:
        """The p99 over the mean wait, which by Little's law is the queue over the rate."""
        return self.wait_s * self.rps / max(self.queue, 1e-9)

    def __str__(self) -> str:
        return f"a p99 wait of {1000 * self.wait_s:.0f} ms and a queue of {self.queue:.3g}"


class QueueReplays:
    """On designed workloads: what holds for 32 slots, whatever the arrivals and run length."""

    def __init__(self, work: BatchingWork, writer: Output) -> None:
        self.work, self.writer, self.designs = work, writer, work.designs
        self.draws = work.may_draw_requests(writer.script)
        static = work.handed_in_if_readable(STATIC)
        # A "step" of a second only says that throughput is in tokens per step.
        self.step_times = [ms for ms in work.step_times if ms < 100]
        typed = static and round_step_ms(work.visible, static["throughput_tps"])
        self.knows_step = bool(typed and typed < 100)

    def confirm(self) -> bool:
        """Whether the script is shown to be right. Raises if it is shown to be wrong."""
        busiest = self._overload()[_FAST]
        # A run that serves everyone has waits far longer than the time for which requests arrive.
        if busiest.times_the_mean <= 6 and busiest.queue >= 1:
            counted = self._counts_those_still_queued(busiest)
            in_order = self._has_32_slots_and_a_p99(self.step_times[-1])
            if in_order is None:
                self._check_the_33rd_waits()
            return bool(in_order) and counted
        self._check_work_is_conserved()
        step_ms = self._step_ms(busiest)
        in_order = self._has_32_slots_and_a_p99(step_ms)
        if in_order is None:
            return self._confirm_in_any_order(busiest, step_ms)
        one_pass = busiest.queue < SIZE / 2
        sees_the_tail = not one_pass or self._sees_the_tail(step_ms)
        return in_order and sees_the_tail and self._backlog_fits(busiest, step_ms)

    def _step_ms(self, busiest: AtRate) -> float:
        """The student's own, unless the waits show that this script has another."""
        own = self.step_times[-1] if self.step_times[0] == STEP_MS else self.step_times[0]
        if not self.knows_step and not any(self._backlog_fits(busiest, t) for t in self.step_times):
            return max(own, self._step_ms_implied_by(busiest))
        if own == STEP_MS or (self._backlog_fits(busiest, own) and self._fits_32_slots(own)):
            return own
        # 64 slots at 20 ms look like 26 at 8 ms.
        return STEP_MS if 27 < self._slots(STEP_MS) < 41 else own

    def _has_32_slots_and_a_p99(self, step_ms: float) -> bool | None:
        """31 long replies in a row hold nobody up, and 32 do. None if these 32 did not."""

        def makes_others_wait(count: int) -> bool:
            rows = (self._held(count, step_ms, first)[_SLOW] for first in _PLACES)
            return all(row.wait_s > _LONG_WAIT_S for row in rows)

        one_free, taken = (self._held(MAX_NUM_SEQS - n, step_ms)[_SLOW] for n in (1, 0))
        if makes_others_wait(MAX_NUM_SEQS - 1):
            hint = "With 32 slots one is free, and a wait ends when its request is admitted."
            raise self._failure("only 31 replies are long", one_free, Mistake.SLOT_COUNT, hint)
        # A queue that is sampled as a burst arrives may be long though nobody waits for long.
        is_held_up = taken.queue > 0.5 + 1.2 * one_free.queue and not self.draws
        if is_held_up and taken.times_the_mean < 1.6:
            hint = "That is no more than the mean wait for such a queue. Check avg_queue too."
            raise self._failure("most requests do not wait", taken, Mistake.MEAN_FOR_P99, hint)
        if taken.wait_s > max(1.5, 3 * one_free.wait_s):
            return taken.times_the_mean > 2
        if taken.wait_s < _NO_WAIT_S and makes_others_wait(MAX_NUM_SEQS + 2):
            raise self._failure(_ALL_TAKEN, taken, Mistake.SLOT_COUNT)
        return None

    def _confirm_in_any_order(self, busiest: AtRate, step_ms: float) -> bool:
        """The long replies held nobody up: there are more slots, or the requests are drawn."""
        taken = None if self.draws else self._with_every_slot_taken(busiest, step_ms)
        if taken and taken.wait_s < _NO_WAIT_S:
            hint = "Do the numbers come from a simulation that serves each request?"
            raise self._failure(_ALL_TAKEN, taken, Mistake.SLOT_COUNT, hint)
        if self.knows_step:
            slots = self._slots(step_ms)
            likely = [t for t in self.step_times if _TOO_FEW < self._slots(t) < _TOO_MANY]
            if slots and not likely and not self.work.may_be_unseeded:
                hint = f"Its waits grow with the replies as they would on {slots:.0f} slots."
                raise self._failure(_ALL_LONG, self._overload()[_SLOW], Mistake.SLOT_COUNT, hint)
            fastest = min(likely or self.step_times)
            turns, backlog = self._turns(busiest, fastest), self._backlog(busiest, fastest)
            if backlog > 1.25 * (turns + 1) or (turns < 1.5 < backlog):
                hint = "On 32 slots, the end of such a queue waits far longer."
                raise self._failure(_ALL_LONG, busiest, Mistake.MEAN_FOR_P99, hint)
        return self.draws and self._backlog_fits(busiest, step_ms) and self._fits_32_slots(step_ms)

    def _with_every_slot_taken(self, busiest: AtRate, step_ms: float) -> AtRate | None:
        """At the lowest rate. None if that run may be so short that it has no 33rd request."""
        slow, twice = (self._overload()[rps] for rps in (_SLOW, 2 * _SLOW))
        if self.knows_step:
            is_long = slow.wait_s > _NO_WAIT_S or not self._backlog_fits(busiest, step_ms)
            return self._held(MAX_NUM_SEQS, self.step_times[0])[_SLOW] if is_long else None
        # Such a queue at twice the rate takes well over 64 requests, and half of them come here.
        if slow.wait_s < _NO_WAIT_S and twice.queue < 2 * MAX_NUM_SEQS:
            return None
        if (slots := self._slots(step_ms)) > _TOO_MANY:
            # 64 slots look like 32 with steps half as long, so the replies are made for those.
            tokens = round(1000 * _SHORT_HOLD_S / step_ms * slots / MAX_NUM_SEQS)
            designs = (self.designs.long_replies(MAX_NUM_SEQS, tokens, first) for first in _PLACES)
            return max((self._rows(one)[_SLOW] for one in designs), key=lambda row: row.wait_s)
        # Replies that fill the slots at twice the rate do so here if twice as long. Be generous.
        requests = self.designs.long_replies(MAX_NUM_SEQS, 4 * self.designs.long_reply)
        return self._rows(requests)[_SLOW]

    def _fits_32_slots(self, step_ms: float) -> bool:
        """Random arrivals leave this much play."""
        return 24 < self._slots(step_ms) < 41

    def _slots(self, step_ms: float) -> float:
        """Waits grow in line with the replies, from where the slots just keep up. 0 if not."""
        row, longer = self._overload()[2 * _SLOW], self._overload(1.5)[2 * _SLOW]
        if not _NO_WAIT_S < row.wait_s < longer.wait_s:
            return 0
        waited_for = 0.5 * row.wait_s / (longer.wait_s - row.wait_s)
        return row.rps * self._reply_s(step_ms) * (1 - waited_for)

    def _overload(self, times: float = 1) -> dict[int, AtRate]:
        return self._rows(self.designs.alike(1, round(times * self.designs.long_reply)))

    def _held(self, count: int, step_ms: float, first: int = 0) -> dict[int, AtRate]:
        return self._rows(self.designs.long_replies(count, round(1000 * _HOLD_S / step_ms), first))

    def _rows(self, requests: Requests) -> dict[int, AtRate]:
        values = self.work.on_designed(self.writer, requests)
        if not values:
            raise NoResult
        queues, waits = _columns(values)
        return {rps: AtRate(rps, queues[rps].value, waits[rps].value / 1000) for rps in RATES}

    def _failure(self, situation: str, row: AtRate, mistake: Mistake, hint: str = "") -> Failed:
        problem = (
            f"queue.csv: on a workload where {situation}, {printable(self.writer.script)} gives "
            f"{row} at {row.rps} rps. {hint}"
        )
        return replay_failure(problem.strip(), mistake)

    def _reply_s(self, step_ms: float) -> float:
        return self.designs.long_reply * step_ms / 1000

    def _check_work_is_conserved(self) -> None:
        """The 33rd request waits for the first to end. A run at a low rate may have no 33rd."""
        for row in self._overload().values():
            # Random arrivals seldom take 1.7 times as long as even ones.
            least = self._reply_s(self.step_times[0]) - 1.7 * MAX_NUM_SEQS / row.rps
            is_short = row.wait_s < 0.8 * least and (row.wait_s > _NO_WAIT_S or row.rps == _FAST)
            # Shorter steps than the lab's look like more slots. Later replays tell them apart.
            if is_short and (self.knows_step or self._slots(STEP_MS) < _TOO_MANY):
                raise self._failure(_ALL_LONG, row, Mistake.TOO_LITTLE_WAITING)

    def _counts_those_still_queued(self, busiest: AtRate) -> bool:
        """For a run that stops early. If no reply ends in time, only the queued have waited."""
        run_s = 2 * (busiest.queue + MAX_NUM_SEQS) / _FAST
        tokens = min(round(1500 * run_s / self.step_times[0]), 40_000)
        row = self._rows(self.designs.long_replies(MAX_NUM_SEQS + 8, tokens))[_FAST]
        if row.queue > 5 and row.times_the_mean < 0.2:
            raise self._failure("no long reply ends before the run", row, Mistake.STILL_QUEUED)
        return 1.7 < row.times_the_mean < 6

    def _check_the_33rd_waits(self) -> None:
        """For a run that stops early. Only the 32 ahead of it hold the 33rd request up."""
        if self.draws or self.work.may_be_unseeded or not self.knows_step:
            return
        all_long = self._overload()[_SLOW].wait_s
        taken = self._held(MAX_NUM_SEQS, self.step_times[0])[_SLOW]
        # It waits until a reply or the run ends. Half of that leaves room for chance.
        if all_long > 2 * _NO_WAIT_S and taken.wait_s < min(all_long, _LONG_WAIT_S) / 2:
            raise self._failure(_ALL_TAKEN, taken, Mistake.TOO_LITTLE_WAITING)

    def _turns(self, row: AtRate, step_ms: float) -> float:
        """How many turns of the 32 slots the last requests waited for."""
        return row.wait_s / (self._reply_s(step_ms) - MAX_NUM_SEQS / row.rps)

    def _backlog(self, row: AtRate, step_ms: float) -> float:
        """The same, from the queue, which rises and falls evenly: its mean is half its peak."""
        unserved = 1 - MAX_NUM_SEQS / row.rps / self._reply_s(step_ms)
        return 2 * row.queue / MAX_NUM_SEQS / unserved

    def _backlog_fits(self, row: AtRate, step_ms: float) -> bool:
        """The range allows for a last turn that is not full, and for when the queue is sampled."""
        turns = self._turns(row, step_ms)
        least, most = 0.7 * turns * (turns - 1) / (turns + 1), 1.06 * (turns + 1)
        return turns > 2.5 and least < self._backlog(row, step_ms) < most

    def _step_ms_implied_by(self, row: AtRate) -> float:
        turns = max(2 * row.queue / MAX_NUM_SEQS + 1.2, 3)
        return 1000 * (row.wait_s / turns + MAX_NUM_SEQS / row.rps) / self.designs.long_reply

    def _sees_the_tail(self, step_ms: float) -> bool:
        """Only the last four requests wait, which a p99 shows and a p95 does not."""
        rows = self._held(MAX_NUM_SEQS, step_ms, SIZE - MAX_NUM_SEQS - 4)
        if any(row.wait_s > _LONG_WAIT_S for row in rows.values()):
            return True
        if rows[_FAST].queue > 2:
            raise self._failure("4 of 100 requests wait long", rows[_FAST], Mistake.PERCENTILE)
        return False
