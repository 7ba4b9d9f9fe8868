"""The `engine` lab: the same output as the slow way, for less work, in eight steps.

Each rule is tried on generated cases. It is a function of the reference's solutions/engine: in
kernels.py for steps 1, 2 and 7, and in promises.py for the others. Those read the steps that the
student's engine gave to the model runner, and never compare a schedule with the reference's.
"""

from batchlab.kit import Finding
from batchlab.labs.engine import EngineLab
from batchlab.labs.engine.work import EngineWork as Work

LAB = EngineLab()


@LAB.step(1, "A KV cache")
class TestCache:
    def test_output(self, work: Work) -> None:
        """attention is the slow model's, to within 0.001"""
        assert not (fault := work.breaks(1, "difference")), fault

    def test_once(self, work: Work) -> Finding:
        """each token is computed once"""
        assert not (fault := work.breaks(1, "wasted")), fault
        return work.finding(1)


@LAB.step(2, "Paged attention")
class TestPaged:
    def test_output(self, work: Work) -> Finding:
        """attention is the slow model's, and only the request's own slots are used"""
        assert not (fault := work.breaks(2, "difference")), fault
        return work.finding(2)


@LAB.step(3, "Continuous batching")
class TestBatching:
    def test_tokens(self, work: Work) -> None:
        """each request gets the tokens that it would get alone"""
        assert not (fault := work.breaks(3, "right_tokens")), fault

    def test_once(self, work: Work) -> None:
        """each token is computed once"""
        assert not (fault := work.breaks(3, "computed_once")), fault

    def test_limit(self, work: Work) -> None:
        """at most max_num_seqs requests are running"""
        assert not (fault := work.breaks(3, "few_begun")), fault

    def test_places(self, work: Work) -> None:
        """a request starts as soon as there is a place"""
        assert not (fault := work.breaks(3, "places_filled")), fault

    def test_steps(self, work: Work) -> None:
        """1.8 times fewer steps than static batches of 16"""
        assert not (fault := work.breaks(3, "few_steps")), fault

    def test_drawn_rule(self, work: Work) -> Finding:
        """in an exam, the rule that was drawn for you holds"""
        assert not (fault := work.breaks(3, "drawn_rule")), fault
        return work.finding(3)


@LAB.step(4, "Chunked prefill")
class TestChunked:
    def test_tokens(self, work: Work) -> None:
        """each request gets its own tokens"""
        assert not (fault := work.breaks(4, "right_tokens")), fault

    def test_once(self, work: Work) -> None:
        """each token is computed once"""
        assert not (fault := work.breaks(4, "computed_once")), fault

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        assert not (fault := work.breaks(4, "within_limits")), fault

    def test_begun(self, work: Work) -> None:
        """at most max_num_seqs requests are running"""
        assert not (fault := work.breaks(4, "few_begun")), fault

    def test_decodes(self, work: Work) -> None:
        """every decoding request is in every step"""
        assert not (fault := work.breaks(4, "decodes_run")), fault

    def test_budget_is_used(self, work: Work) -> None:
        """while prompts wait, a step uses half the budget or ends a prompt"""
        assert not (fault := work.breaks(4, "budget_used")), fault

    def test_drawn_rule(self, work: Work) -> Finding:
        """in an exam, the rule that was drawn for you holds"""
        assert not (fault := work.breaks(4, "drawn_rule")), fault
        return work.finding(4)


@LAB.step(5, "Preemption")
class TestPreemption:
    def test_tokens(self, work: Work) -> None:
        """in a small pool, every request ends with its own tokens, and no block leaks"""
        assert not (fault := work.breaks(5, "right_tokens")), fault

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        assert not (fault := work.breaks(5, "within_limits")), fault

    def test_pool_is_used(self, work: Work) -> None:
        """no request waits for blocks while half the pool would stay free"""
        assert not (fault := work.breaks(5, "pool_used")), fault

    def test_budget_is_used(self, work: Work) -> None:
        """in a large pool, a step uses half the budget or ends a prompt"""
        assert not (fault := work.breaks(5, "budget_used_in_a_large_pool")), fault

    def test_waste(self, work: Work) -> None:
        """no more tokens are computed again than the requests need in all"""
        assert not (fault := work.breaks(5, "little_waste")), fault

    def test_drawn_rule(self, work: Work) -> Finding:
        """in an exam, the rule that was drawn for you holds"""
        assert not (fault := work.breaks(5, "drawn_rule")), fault
        return work.finding(5)


@LAB.step(6, "Prefix caching")
class TestPrefix:
    def test_tokens(self, work: Work) -> None:
        """only whole blocks with the same history are shared, and no block leaks"""
        assert not (fault := work.breaks(6, "right_tokens")), fault

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        assert not (fault := work.breaks(6, "within_limits")), fault

    def test_pool_is_used(self, work: Work) -> None:
        """no request waits for blocks while half the pool would stay free"""
        assert not (fault := work.breaks(6, "pool_used")), fault

    def test_budget_is_used(self, work: Work) -> None:
        """in a large pool, a step uses half the budget or ends a prompt"""
        assert not (fault := work.breaks(6, "budget_used_in_a_large_pool")), fault

    def test_waste(self, work: Work) -> None:
        """no more tokens are computed again than the requests need in all"""
        assert not (fault := work.breaks(6, "little_waste")), fault

    def test_prefill(self, work: Work) -> None:
        """a common system prompt cuts prefill 8 times"""
        assert not (fault := work.breaks(6, "little_prefill")), fault

    def test_drawn_rule(self, work: Work) -> Finding:
        """in an exam, the rule that was drawn for you holds"""
        assert not (fault := work.breaks(6, "drawn_rule")), fault
        return work.finding(6)


@LAB.step(7, "A mixture of experts")
class TestExperts:
    def test_output(self, work: Work) -> None:
        """the output is the slow model's, to within 0.001"""
        assert not (fault := work.breaks(7, "difference")), fault

    def test_calls(self, work: Work) -> Finding:
        """each expert that is used runs once, on its own tokens"""
        assert not (fault := work.breaks(7, "wasted")), fault
        return work.finding(7)


@LAB.step(8, "A policy of your own")
class TestPolicy:
    def test_tokens(self, work: Work) -> None:
        """every request ends with its own tokens"""
        assert not (fault := work.breaks(8, "right_tokens")), fault

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        assert not (fault := work.breaks(8, "within_limits")), fault

    def test_targets(self, work: Work) -> None:
        """75% of requests meet both targets, and more than under first come, first served"""
        assert not (fault := work.breaks(8, "on_target")), fault

    def test_drawn_rule(self, work: Work) -> Finding:
        """in an exam, the rule that was drawn for you holds"""
        assert not (fault := work.breaks(8, "drawn_rule")), fault
        return work.finding(8)
