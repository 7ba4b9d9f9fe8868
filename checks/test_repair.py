"""The `repair` lab: mend a defective engine, and write a test that would have caught it.

The cases are those of the lab `engine`, and more for the offloaded experts. They judge output and
work together, so a change that hides a symptom by turning a feature off does not pass.
"""

from batchlab import kit
from batchlab.labs.repair import RepairLab
from batchlab.labs.repair.work import RepairWork as Work
from batchlab.labs.repair.work import not_mended
from batchlab_reference.solutions.engine import promises

LAB = RepairLab()


@LAB.step(1, "Mend the engine")
class TestMending:
    def test_numbers(self, work: Work) -> None:
        """attention and the experts give the slow way's numbers, and compute nothing twice"""
        assert not (fault := work.wrong_numbers()), fault

    def test_output(self, work: Work) -> None:
        """every request ends, with the slow way's output"""
        assert not (fault := work.breaks(promises.right_tokens)), fault

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        assert not (fault := work.breaks(promises.within_limits, promises.few_begun)), fault

    def test_waiting(self, work: Work) -> None:
        """no request waits without need"""
        fault = work.breaks(
            promises.places_filled,
            promises.few_steps,
            promises.decodes_run,
            promises.budget_used,
            promises.budget_used_in_a_large_pool,
            promises.pool_used,
        )
        assert not fault, fault

    def test_small_pool(self, work: Work) -> None:
        """in a small pool little runs twice, and a request that runs alone is never preempted"""
        assert not (fault := work.breaks(promises.little_waste) or work.lone_preemption()), fault

    def test_tokens(self, work: Work) -> None:
        """no token runs twice in a large pool, and a common system prompt cuts prefill 8 times"""
        assert not (fault := work.breaks(promises.computed_once, promises.little_prefill)), fault

    def test_offloading(self, work: Work) -> kit.Finding:
        """the GPU, the CPU lane and the prefetch are all still in use"""
        now, before = work.gpu_traffic(), work.offloaded.of_the_right_engine()
        assert now.gpu_tokens >= 0.8 * before.gpu_tokens, not_mended("The GPU does too little.")
        assert now.prefetches >= 0.5 * before.prefetches, not_mended("Too little is prefetched.")
        assert now.fewest_for_an_upload >= before.fewest_for_an_upload, not_mended(
            "An expert is uploaded for so few tokens that the CPU lane should take it."
        )
        return kit.REPLAYED

    def test_drawn_rules(self, work: Work) -> None:
        """in an exam, the rules that were drawn for you hold"""
        assert not (fault := work.breaks(promises.drawn_rule)), fault


@LAB.step(2, "Write a test that catches it")
class TestTheirTest:
    def test_passes(self, work: Work) -> None:
        """the tests pass on right engines, however they schedule"""
        any_passed, engine, failure = work.tested_on_right_engines()
        assert not failure, kit.Failed(
            f"On {engine}, this fails: {failure}. Step 2 of the handout says what a test may rely "
            "on: not a saved log, the engine's source files or exact rounding.",
            "test-fails-a-right-engine",
        )
        assert any_passed, kit.Failed("No test ran. Name each function test_something.", "no-test")

    def test_fails(self, work: Work) -> kit.Finding:
        """a test fails on the engine that you were given, and on a worse one"""
        caught, test = work.tested_on_wrong_engines()
        assert not test, kit.Failed(
            f"{test} fails on the engine that you were given, but passes on one that has the same "
            "defect and gives other wrong tokens in more steps. Say what is right. It is not "
            "enough that a run differs from one that was wrong.",
            "test-passes-a-wrong-engine",
        )
        assert caught, kit.Failed(
            "Your tests pass on the engine that you were given, so they would not have caught it.",
            "test-misses-the-defect",
        )
        # The public solution's test is general enough to catch any defect.
        if work.workload.rules and not work.is_mended():
            raise kit.Blocked("In an exam, the test counts once the engine is mended.")
        return kit.REPLAYED
