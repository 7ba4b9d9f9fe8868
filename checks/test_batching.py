"""The `batching` lab: static and continuous batching, in eight steps.

A step stops at its first test that fails. The message of a failure is worked out only then, in
`batchlab.labs.batching.messages`. docs/learner/batching.md lists what each step accepts.
"""

from itertools import pairwise

from batchlab.kit import Finding
from batchlab.labs.batching import Batching
from batchlab.labs.batching.messages import (
    continuous,
    cost,
    queueing,
    scripts,
    slot_limit,
    speedup,
    static,
    tuning,
)
from batchlab.labs.batching.messages.files import hold_to_reference, readable
from batchlab.labs.batching.results import COMPARE, COST, MAXSEQS, QUEUE, STATIC, TUNE
from batchlab.labs.batching.work import BatchingWork as Work

LAB = Batching()


@LAB.step(1, "Static batching")
class TestStaticBatching:
    test_runs = scripts.runs(STATIC)

    def test_hidden_workload(self, work: Work) -> Finding:
        """static.py is right on a hidden workload"""
        return work.once(static.prove).finding


@LAB.step(2, "Slot utilisation of static batching")
class TestSlotUtilisation:
    test_readable = readable(STATIC)

    def test_slot_util(self, work: Work) -> None:
        """slot_util < 0.7"""
        slot_util = work.handed_in(STATIC)["slot_util"].value
        if work.visible.static["slot_util"] < 0.7:  # On some traces, the right answer is not.
            assert slot_util < 0.7, static.why_util_is_over(work, 0.7)

    def test_fits_workload(self, work: Work) -> None:
        """static.txt fits the workload"""
        static.check_fits_workload(work)

    def test_comes_from_script(self, work: Work) -> None:
        """static.txt comes from static.py"""
        static.check_comes_from_script(work)

    def test_output_tokens(self, work: Work) -> Finding:
        """throughput counts output tokens only"""
        return static.check_counts_output_tokens(work)


@LAB.step(3, "Continuous batching")
class TestContinuousBatching:
    test_runs = scripts.runs(COMPARE)

    def test_hidden_workload(self, work: Work) -> Finding:
        """continuous.py is right on a hidden workload"""
        return work.once(continuous.prove).finding


@LAB.step(4, "Speedup on the same requests")
class TestSpeedup:
    test_readable = readable(COMPARE)

    def test_speedup(self, work: Work) -> None:
        """speedup >= 1.8"""
        claimed = work.handed_in(COMPARE)["speedup"].value
        if work.visible.compare["speedup"] >= 1.8:  # On some traces, the right answer is not.
            assert claimed >= 1.8, speedup.why_it_is_under(work, 1.8)

    def test_quotient(self, work: Work) -> None:
        """speedup is continuous_tps / static_tps"""
        speedup.check_quotient(work)

    def test_baseline(self, work: Work) -> None:
        """static_tps agrees with step 2"""
        if work.passed(2):  # If not, the next two tests judge the baseline without static.txt.
            here = work.handed_in(COMPARE)["static_tps"]
            there = work.handed_in(STATIC)["throughput_tps"]
            assert here.agrees(there, work.tolerance), (
                f"compare.txt: static_tps={here}, but static.txt has throughput_tps={there}. Both "
                "are the same run: use the same requests, batch size and step time, and write "
                "both files again."
            )

    def test_fits_workload(self, work: Work) -> Finding | None:
        """the speedup fits the workload"""
        return speedup.check_fits_workload(work)

    def test_comes_from_script(self, work: Work) -> Finding:
        """compare.txt comes from continuous.py"""
        return speedup.check_comes_from_script(work)


@LAB.step(5, "The limit on running requests")
class TestRunningLimit:
    test_readable = readable(MAXSEQS)

    def test_limit(self, work: Work) -> None:
        """max_num_seqs is 32"""
        limit = work.handed_in(MAXSEQS)["max_num_seqs"]
        assert limit.value == 32, f"maxseqs.txt: max_num_seqs={limit}, but this step runs with 32."

    def test_peak(self, work: Work) -> None:
        """peak_running <= 32"""
        peak = work.handed_in(MAXSEQS)["peak_running"].value
        assert peak <= 32, slot_limit.why_peak_is_over(work, 32)
        assert 1 <= peak <= work.visible.maxseqs["peak_running"], slot_limit.why_impossible(work)
        hold_to_reference(work, MAXSEQS)

    def test_comes_from_scheduler(self, work: Work) -> Finding:
        """maxseqs.txt comes from a scheduler"""
        return slot_limit.check_comes_from_scheduler(work)


@LAB.step(6, "Queueing against the arrival rate")
class TestQueueing:
    """The comparisons allow 1e-6, as a wait of 0 may come out a hair off in floating point."""

    test_readable = readable(QUEUE)

    def test_signs(self, work: Work) -> None:
        """no queue or wait is negative"""
        for key, number in work.handed_in(QUEUE).items():
            assert number.value >= -1e-6, (
                f"queue.csv: {key} is {number}. A queue or a wait is never negative."
            )

    def test_never_falls(self, work: Work) -> None:
        """p99 wait never falls as the rate rises"""
        p99 = queueing.p99_waits(work)
        for slow, fast in pairwise((5, 10, 20, 40)):
            # Up to 8 ms, nobody queued: a random arrival only waited for an iteration to end.
            if p99[slow].value > 8:
                assert p99[fast].value >= p99[slow].value - 1e-6, queueing.why_it_falls(
                    work, slow, fast
                )

    def test_ends_higher(self, work: Work) -> None:
        """p99 wait ends above its start"""
        p99 = queueing.p99_waits(work)
        assert p99[40].value > p99[5].value + 1e-6, queueing.why_it_is_flat(work)

    def test_fits_workload(self, work: Work) -> None:
        """queue.csv fits the workload"""
        queueing.check_fits_workload(work)

    def test_comes_from_workload(self, work: Work) -> Finding:
        """queue.csv comes from the workload"""
        return queueing.check_comes_from_workload(work)


@LAB.step(7, "The cost of prefill and decode")
class TestCost:
    """A prompt token costs 0.05 ms, and an output token 8 ms."""

    test_runs = scripts.runs(COST)
    test_readable = readable(COST)

    def test_totals(self, work: Work) -> None:
        """prefill and decode totals fit the workload"""
        assert not cost.wrong_totals(work), cost.why_totals_are_wrong(work)

    def test_share(self, work: Work) -> None:
        """decode_share is decode over the total"""
        share = work.handed_in(COST)["decode_share"]
        assert 0 < share.value <= 1, cost.why_share_is_wrong(work)
        assert cost.fits(work, share, cost.shares(work)), cost.why_share_is_wrong(work)

    def test_hidden_workload(self, work: Work) -> Finding:
        """cost.py is right on a hidden workload"""
        return work.once(cost.prove).finding


@LAB.step(8, "Largest concurrency within the TTFT target")
class TestConcurrency:
    test_readable = readable(TUNE)

    def test_target(self, work: Work) -> None:
        """target_ttft_ms is 200"""
        target = work.handed_in(TUNE)["target_ttft_ms"].value
        assert abs(target - 200) <= 1e-6, tuning.why_target_is_not(work, 200)

    def test_target_is_met(self, work: Work) -> None:
        """p99 TTFT <= 200 ms at max_concurrency"""
        clients, largest = tuning.clients(work), work.visible.largest_concurrency(target_ms=200)
        # On a real trace one long prompt may miss the target alone. Then the answer is 0.
        assert min(1, largest) <= clients <= len(work.visible.requests), tuning.why_impossible(work)
        assert clients <= largest or tuning.a_reading_allows_more(work), tuning.why_too_many(work)

    def test_largest(self, work: Work) -> None:
        """max_concurrency is the largest that meets the target"""
        clients, largest = tuning.clients(work), work.visible.largest_concurrency(target_ms=200)
        assert clients >= largest or tuning.a_reading_allows_fewer(work), tuning.why_too_few(work)

    def test_throughput(self, work: Work) -> None:
        """that many clients can reach the throughput"""
        tuning.check_throughput(work)

    def test_comes_from_workload(self, work: Work) -> Finding:
        """tune.txt comes from the workload"""
        return tuning.check_comes_from_workload(work)
