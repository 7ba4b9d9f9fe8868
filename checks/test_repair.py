"""The `repair` lab: mend a defective engine, and write a test that would have caught it.

The hidden cases are those of the lab `engine`, with one more for the offloaded experts. They judge
output and work together, so a change that hides a symptom by turning a feature off does not pass.
"""

from batchlab import kit
from batchlab.labs.repair import RepairLab
from batchlab.labs.repair.work import BATCHING, CHUNKING, PREEMPTION, PREFIXES, TRAFFIC, not_mended
from batchlab.labs.repair.work import RepairWork as Work
from batchlab_reference.solutions.engine import measures

LAB = RepairLab()


@LAB.step(1, "Mend the engine")
class TestMending:
    def test_output(self, work: Work) -> None:
        """every request ends, with the slow way's output"""
        assert not (wrong := work.wrong_output(tolerance=0.001)), wrong

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        traces = [trace for kind in TRAFFIC for trace in work.traces(kind)]
        assert not any(map(measures.over_limits, traces)), not_mended("a step is over a limit")

    def test_waiting(self, work: Work) -> None:
        """no request waits without need"""
        waits = not_mended("a request waits, although there is room for it")
        assert not any(map(measures.with_a_free_place, work.traces(BATCHING))), waits
        assert not any(map(measures.with_a_starved_decode, work.traces(CHUNKING))), waits
        assert not any(measures.with_budget_unused(t, 0.5) for t in work.traces(CHUNKING)), waits
        assert not measures.with_pool_unused(work.traces(PREEMPTION)[-1], share=0.5), waits

    def test_small_pool(self, work: Work) -> None:
        """a request that runs alone is never preempted"""
        lone = any(map(measures.after_a_lone_preemption, work.traces(PREEMPTION)))
        assert not lone, not_mended("a request that runs alone has to start again")

    def test_tokens(self, work: Work) -> None:
        """no token runs twice in a large pool, and a common system prompt cuts prefill 8 times"""
        costly = not_mended("far more tokens are computed than need be")
        roomy, shared = [*work.traces(BATCHING), *work.traces(CHUNKING)], work.traces(PREFIXES)[-1]
        assert not any(trace.recomputed for trace in roomy), costly
        assert measures.prompt_tokens(shared) >= 8 * shared.prefilled, costly

    def test_offloading(self, work: Work) -> kit.Finding:
        """the GPU, the CPU lane and the prefetch are all still in use"""
        now, before = work.gpu_traffic(), work.offloading.of_the_right_engine()
        assert now.gpu_tokens >= 0.8 * before.gpu_tokens, not_mended("the GPU does too little")
        assert now.prefetches >= 0.5 * before.prefetches, not_mended("too little is prefetched")
        assert now.fewest_for_an_upload >= before.fewest_for_an_upload, not_mended(
            "an expert is uploaded for so few tokens that the CPU lane should take it"
        )
        return kit.REPLAYED

    def test_drawn_rules(self, work: Work) -> None:
        """in an exam, the rules that were drawn for you hold"""
        if rules := work.workload.rules:
            for kind in TRAFFIC:
                broken = any(measures.against(rules, kind, trace) for trace in work.traces(kind))
                assert not broken, not_mended(f"this rule is broken: {rules.in_words()[kind][:-1]}")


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
