"""The `token-budget` lab: what does a bigger prefill chunk cost?

`asks` holds an answer to the case's figures: a count exactly, and any other number within the
rubric's `answer` tolerance. `replays` holds planner.py to the reference on 4 visible scenarios, and
on 24 or more hidden ones. `claims` holds an answer to the candidate's own data.
"""

from itertools import product

from batchlab import kit
from batchlab.kit import soundness, sweeps
from batchlab.labs.token_budget import TokenBudget, build, measure
from batchlab_reference.solutions.token_budget.model import BudgetCase

Work = kit.Work[BudgetCase]
LAB = TokenBudget()

LAB.add_step(1, "The change in the stalls", LAB.asks("itl_change"))
LAB.add_step(2, "The change in the first token", LAB.asks("ttft_change"))
LAB.add_step(3, "What is confirmed", LAB.asks("confirmed", "clock_explains"))
LAB.add_step(4, "The slow first token at low load", LAB.asks("slow_first_token"))
LAB.add_step(5, "The running streams' share of the budget", LAB.asks("stream_share"))
LAB.add_step(6, "A chunked-prefill planner", LAB.replays(build.PLAIN))
LAB.add_step(7, "The long-prefill threshold", LAB.replays(build.THRESHOLD))


@LAB.step(8, "A sound sweep")
class TestSweep:
    def test_rows(self, work: Work) -> None:
        """two budgets at three rates"""
        rates, budgets = measure.rates_and_budgets(work)
        assert len(budgets) >= 2, measure.too_few_rows(work)
        assert len(rates) >= 3, measure.too_few_rows(work)
        for small, large in measure.pairs(work).values():
            for trial, metric in product(small + large, (sweeps.TTFT, sweeps.TPOT, sweeps.ITL)):
                assert trial.figure(metric)

    def test_possible(self, work: Work) -> None:
        """every figure is possible"""
        soundness.check_possible(measure.sweep(work))

    def test_distinct(self, work: Work) -> None:
        """no run is repeated"""
        soundness.check_distinct(measure.sweep(work), measure.point)

    def test_alike(self, work: Work) -> None:
        """only the budget changes"""
        for small, large in measure.pairs(work).values():
            soundness.check_alike(measure.sweep(work), small + large, measure.VARIED)

    def test_seeds(self, work: Work) -> None:
        """three seeds a point"""
        for sides in measure.pairs(work).values():
            fewest = min(sides, key=len)
            assert len(fewest) >= 3, measure.too_few_seeds(work, fewest)

    def test_clock(self, work: Work) -> None:
        """the clock holds still"""
        for rate, (small, large) in measure.pairs(work).items():
            moved = sweeps.clock_flaw(small + large, tolerance=0.03)
            assert not moved, measure.sweep(work).failure(
                f"at {rate:g} requests/s, {moved.why}", "clock-moved"
            )

    def test_repeatable(self, work: Work) -> kit.Finding:
        """simulated runs can be repeated"""
        return soundness.provenance(measure.sweep(work))


@LAB.step(9, "Verdicts on your sweep")
class TestVerdicts:
    """Few seeds or a moving clock still leave a right verdict: that nothing is confirmed."""

    test_claims = LAB.claims(
        measure.verdicts_on("ttft_verdicts", sweeps.TTFT),
        measure.verdicts_on("tpot_verdicts", sweeps.TPOT),
        measure.verdicts_on("itl_verdicts", sweeps.ITL),
        needs=[
            TestSweep.test_rows,
            TestSweep.test_possible,
            TestSweep.test_distinct,
            TestSweep.test_alike,
            TestSweep.test_repeatable,
        ],
    )


LAB.add_step(10, "Spare compute", LAB.asks("spare_compute"))
LAB.add_step(11, "Which way to tune", LAB.asks("tuning"))
LAB.add_step(12, "One value for all loads", LAB.asks("one_value"))
LAB.add_step(13, "Why the difference fades", LAB.asks("fading"))
LAB.add_step(14, "Confirmed by chance", LAB.asks("false_confirmation"))
