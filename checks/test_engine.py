"""The `engine` lab: the same output as the slow way, for less work, in eight steps.

Every step runs on hidden weights and cases. In steps 3 to 6 and 8, `work.traces` runs again the
steps that the student's engine gave to the model runner, and all work is counted there. No test
compares a schedule with the reference's.
"""

from batchlab.kit import Finding
from batchlab.labs.engine import EngineLab, why
from batchlab.labs.engine.work import EngineWork as Work
from batchlab_reference.solutions.engine import measures

LAB = EngineLab()


@LAB.step(1, "A KV cache")
class TestCache:
    def test_output(self, work: Work) -> Finding:
        """given each token once, attention is the slow model's"""
        assert not (difference := work.difference(1, tolerance=0.001)), difference
        return work.finding(1)


@LAB.step(2, "Paged attention")
class TestPaged:
    def test_output(self, work: Work) -> Finding:
        """attention is the slow model's, and only the request's own slots are used"""
        assert not (difference := work.difference(2, tolerance=0.001)), difference
        return work.finding(2)


@LAB.step(3, "Continuous batching")
class TestBatching:
    def test_tokens(self, work: Work) -> None:
        """each request gets the tokens that it would get alone"""
        work.traces(3)

    def test_once(self, work: Work) -> None:
        """each token is computed once"""
        assert not any(trace.recomputed for trace in work.traces(3)), why.computed_again(work, 3)

    def test_limit(self, work: Work) -> None:
        """at most max_num_seqs requests are running"""
        found = why.first(work, 3, measures.with_too_many_running)
        assert not found, why.too_many_running(work, 3, found)

    def test_steps(self, work: Work) -> None:
        """1.8 times fewer steps than static batches of 16"""
        trace = work.largest(3)
        assert measures.static_steps(trace) >= 1.8 * len(trace.steps), why.too_many_steps(work)

    def test_places(self, work: Work) -> Finding:
        """a request starts as soon as there is a place"""
        found = why.first(work, 3, measures.with_a_free_place)
        assert not found, why.free_place(work, found)
        return work.finding(3)

    test_drawn_rule = why.drawn_rule(3)


@LAB.step(4, "Chunked prefill")
class TestChunked:
    def test_tokens(self, work: Work) -> None:
        """each request gets its own tokens, and each is computed once"""
        assert not any(trace.recomputed for trace in work.traces(4)), why.computed_again(work, 4)

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        found = why.first(work, 4, measures.over_limits)
        assert not found, why.over_limits(work, 4, found)

    def test_decodes(self, work: Work) -> None:
        """every decoding request is in every step"""
        found = why.first(work, 4, measures.with_a_starved_decode)
        assert not found, why.starved(work, found)

    def test_budget_is_used(self, work: Work) -> Finding:
        """while prompts wait, a step uses half the budget or ends a prompt"""
        found = why.first(work, 4, lambda trace: measures.with_budget_unused(trace, least=0.5))
        assert not found, why.budget_unused(work, found)
        return work.finding(4)

    test_drawn_rule = why.drawn_rule(4)


@LAB.step(5, "Preemption")
class TestPreemption:
    def test_tokens(self, work: Work) -> None:
        """in a small pool, every request ends with its own tokens, and no block leaks"""
        work.traces(5)

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        found = why.first(work, 5, measures.over_limits)
        assert not found, why.over_limits(work, 5, found)

    def test_pool_is_used(self, work: Work) -> None:
        """no request waits for blocks while half the pool would stay free"""
        steps = measures.with_pool_unused(work.largest(5), share=0.5)
        assert not steps, why.pool_unused(work, (work.largest(5), steps[0]))

    def test_waste(self, work: Work) -> Finding:
        """no more tokens are computed again than the requests need in all"""
        trace = work.largest(5)
        assert trace.recomputed <= measures.needed_tokens(trace), why.wasteful(work, trace)
        return work.finding(5)

    test_drawn_rule = why.drawn_rule(5)


@LAB.step(6, "Prefix caching")
class TestPrefix:
    def test_tokens(self, work: Work) -> None:
        """only whole blocks with the same history are shared, and no block leaks"""
        work.traces(6)

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        found = why.first(work, 6, measures.over_limits)
        assert not found, why.over_limits(work, 6, found)

    def test_prefill(self, work: Work) -> Finding:
        """a common system prompt cuts prefill 8 times"""
        trace = work.largest(6)
        assert measures.prompt_tokens(trace) >= 8 * trace.prefilled, why.too_much_prefill(
            work, trace
        )
        return work.finding(6)

    test_drawn_rule = why.drawn_rule(6)


@LAB.step(7, "A mixture of experts")
class TestExperts:
    def test_output(self, work: Work) -> None:
        """the output is the slow model's"""
        assert not (difference := work.difference(7, tolerance=0.001)), difference

    def test_calls(self, work: Work) -> Finding:
        """each expert that is used runs once, on its own tokens"""
        assert not (wrong := why.expert_calls(work)), wrong
        return work.finding(7)


@LAB.step(8, "A policy of your own")
class TestPolicy:
    def test_tokens(self, work: Work) -> None:
        """every request ends with its own tokens"""
        work.traces(8)

    def test_limits(self, work: Work) -> None:
        """no step is over the token budget or max_num_seqs"""
        found = why.first(work, 8, measures.over_limits)
        assert not found, why.over_limits(work, 8, found)

    def test_targets(self, work: Work) -> Finding:
        """75% of requests meet both targets, and more than under first come, first served"""
        met = measures.on_target(trace := work.largest(8))
        assert met >= 0.75 * len(trace.requests), why.off_target(work)
        assert met > work.once(why.first_come), why.off_target(work)
        return work.finding(8, why.on_target(work))

    test_drawn_rule = why.drawn_rule(8)
