"""The `concurrency` lab: how many requests can run at once?

`asks` holds an answer to the case's figures: a count exactly, and any other number within the
rubric's `answer` tolerance. `replays` holds capacity.py to the reference on 4 visible scenarios,
and on 24 or more hidden ones. `claims` holds an answer to the candidate's own data.
"""

from batchlab import kit
from batchlab.kit import soundness, sweeps
from batchlab.labs.concurrency import Concurrency, build, measure, own_log
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase

Work = kit.Work[ConcurrencyCase]
LAB = Concurrency()

LAB.add_step(1, "The limits", LAB.asks("running_limit", "kv_tokens", "queue_limit", "graph_limit"))
LAB.add_step(2, "Who set them", LAB.asks("running_limit_from", "kv_tokens_from"))
LAB.add_step(3, "What binds", LAB.asks("binds", "at_once"))
LAB.add_step(4, "Short requests and long ones", LAB.asks("longest_at_full", "at_full_context"))
LAB.add_step(5, "The captured graph", LAB.asks("graph_share", "first_eager_batch"))
LAB.add_step(6, "The queue", LAB.asks("refused"))
LAB.add_step(7, "A capacity script", LAB.replays(build.ADMISSION))
LAB.add_step(8, "Refusals", LAB.replays(build.REFUSAL))


@LAB.step(9, "A second log")
class TestOwnLog:
    def test_log(self, work: Work) -> kit.Finding:
        """own.log is a server's log"""
        return own_log.provenance(work)

    test_claims = LAB.claims(own_log.KV_TOKENS, own_log.AT_ONCE)


@LAB.step(10, "Graph against eager steps")
class TestEagerSteps:
    def test_rows(self, work: Work) -> kit.Finding:
        """three batch sizes, both ways"""
        measured = measure.ratios(work)
        assert len(measured.eager_over_graph) >= 3, measure.too_few_batches(work, 3)
        return measured.provenance

    test_claims = LAB.claims(measure.EAGER_SMALLEST, measure.EAGER_LARGEST)


@LAB.step(11, "A concurrency sweep")
class TestSweep:
    def test_rows(self, work: Work) -> None:
        """four concurrencies"""
        assert len(measure.points(work)) >= 4, measure.too_few_rows(work, 4)
        assert measure.medians(work, sweeps.THROUGHPUT)
        assert measure.medians(work, sweeps.TPOT)

    def test_possible(self, work: Work) -> None:
        """every figure is possible"""
        soundness.check_possible(measure.sweep(work))

    def test_distinct(self, work: Work) -> None:
        """no run is repeated"""
        soundness.check_distinct(measure.sweep(work), lambda trial: trial.entry.concurrency)

    def test_alike(self, work: Work) -> None:
        """only the concurrency changes"""
        sweep = measure.sweep(work)
        soundness.check_alike(sweep, sweep.trials, ["max_concurrency", "num_prompts"])

    def test_repeatable(self, work: Work) -> kit.Finding:
        """simulated runs can be repeated"""
        return measure.provenance(work)

    test_claims = LAB.claims(measure.CLIFF, measure.PLATEAU, measure.VERDICTS)


LAB.add_step(12, "The log and the script", LAB.asks("best_evidence"))
LAB.add_step(13, "Above the graph's largest batch", LAB.asks("above_the_graph"))
LAB.add_step(14, "The queue of a decode worker", LAB.asks("decode_worker_queue"))
LAB.add_step(15, "vLLM's maximum concurrency", LAB.asks("maximum_concurrency"))
LAB.add_step(16, "What clean runs show", LAB.asks("clean_runs_show"))
LAB.add_step(17, "The bound that they set", LAB.asks("failure_bound"))
