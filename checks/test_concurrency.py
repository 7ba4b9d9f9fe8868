"""The `concurrency` lab: how many requests can run at once?

`asks` holds an answer to the case's figures: a count exactly, and any other number within the
rubric's `answer` tolerance. `replays` holds capacity.py to the reference on 4 visible scenarios,
and on 24 or more hidden ones. `claims` holds an answer to the candidate's own data.
"""

from batchlab import kit
from batchlab.labs.concurrency import Concurrency, build, graphs, measure, own_log
from batchlab.measurements import soundness
from batchlab.measurements.sweeps import THROUGHPUT, TPOT
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase

Work = kit.Work[ConcurrencyCase]
LAB = Concurrency()


@LAB.step(1, "The limits")
class TestLimits:
    test_answers = LAB.asks("running_limit", "kv_tokens", "queue_limit", "graph_limit")


@LAB.step(2, "Who set them")
class TestOrigins:
    test_answers = LAB.asks("running_limit_from", "kv_tokens_from")


@LAB.step(3, "What binds")
class TestBinding:
    test_answers = LAB.asks("binds", "at_once")


@LAB.step(4, "Short requests and long ones")
class TestLengths:
    test_answers = LAB.asks("longest_at_full", "at_full_context")


@LAB.step(5, "The captured graph")
class TestGraph:
    test_answers = LAB.asks("graph_share", "first_eager_batch")


@LAB.step(6, "The queue")
class TestQueue:
    test_answer = LAB.asks("refused")


@LAB.step(7, "A capacity script")
class TestAdmission:
    test_script = LAB.replays(build.ADMISSION)


@LAB.step(8, "Refusals")
class TestRefusals:
    test_script = LAB.replays(build.REFUSAL)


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
        measured = graphs.ratios(work)
        assert len(measured.eager_over_graph) >= 3, graphs.too_few_rows(work, 3)
        return measured.provenance

    test_claims = LAB.claims(graphs.SMALLEST, graphs.LARGEST)


@LAB.step(11, "A concurrency sweep")
class TestSweep:
    def test_rows(self, work: Work) -> None:
        """four concurrencies"""
        assert len(measure.points(work)) >= 4, measure.too_few_rows(work, 4)
        assert measure.medians(work, THROUGHPUT)
        assert measure.medians(work, TPOT)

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


@LAB.step(12, "The log and the script")
class TestBestEvidence:
    test_answer = LAB.asks("best_evidence")


@LAB.step(13, "Above the graph's largest batch")
class TestAboveTheGraph:
    test_answer = LAB.asks("above_the_graph")


@LAB.step(14, "The queue of a decode worker")
class TestDecodeWorker:
    test_answer = LAB.asks("decode_worker_queue")


@LAB.step(15, "vLLM's maximum concurrency")
class TestMaximumConcurrency:
    test_answer = LAB.asks("maximum_concurrency")


@LAB.step(16, "What clean runs show")
class TestCleanRuns:
    test_answer = LAB.asks("clean_runs_show")


@LAB.step(17, "The bound that they set")
class TestFailureBound:
    test_answer = LAB.asks("failure_bound")
