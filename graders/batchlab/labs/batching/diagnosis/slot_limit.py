"""Step 5: the limit on running requests."""

from functools import partial

from batchlab.kit import Evidence, Failed, Finding, Values, printable
from batchlab.labs.batching.designed import Designs
from batchlab.labs.batching.diagnosis import files, provenance
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import MAXSEQS, Output
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import BATCH_SIZE, MAX_NUM_SEQS, Model


def _fills_the_slots(model: Model, values: Values) -> bool:
    return values["peak_running"].value == model.maxseqs["peak_running"]


def _fills_them_under_load(work: BatchingWork, writer: Output) -> bool:
    """Light traffic leaves slots free, but not once the replies are long enough."""
    if provenance.confirmed_on_both(work, _fills_the_slots, writer):
        return True
    designs, usual = Designs(work.task.hidden_seed), work.handed_in(MAXSEQS)["peak_running"].value
    for tokens in (designs.long_reply, 4 * designs.long_reply):
        values = work.on_designed(writer, designs.alike(1, tokens))
        if not values:
            return False
        peak = values["peak_running"].value
        # Any other peak that never moves may be the number of clients.
        is_stuck = peak == usual and peak in (BATCH_SIZE, MAX_NUM_SEQS - 1)
        if peak > MAX_NUM_SEQS or (is_stuck and tokens > designs.long_reply):
            raise failure(
                f"maxseqs.txt: on a workload of long replies, {printable(writer.script)} runs "
                f"{peak:g} requests at once, and not {MAX_NUM_SEQS}.",
                Mistake.SLOT_COUNT,
                evidence=Evidence.REPLAYED,
            )
        if peak == MAX_NUM_SEQS:
            return True
    return False


def why_peak_is_over(work: BatchingWork, limit: int) -> Failed:
    peak = work.handed_in(MAXSEQS)["peak_running"]
    return failure(
        f"maxseqs.txt: peak_running={peak} is over the limit of {limit}.",
        Mistake.SLOT_COUNT if peak.value == limit + 1 else None,
        "Admit a request only while a slot is free.",
    )


def why_impossible(work: BatchingWork) -> Failed:
    hint = "Record the most requests that run in any one iteration."
    return files.misfit(work, MAXSEQS, ["peak_running"], None, hint)


def check_comes_from_scheduler(work: BatchingWork) -> Finding:
    expectation = provenance.Expectation(
        MAXSEQS,
        _fills_the_slots,
        partial(_fills_them_under_load, work),
        follows_workload=False,
        is_this_experiment=lambda values: values["max_num_seqs"].value == MAX_NUM_SEQS,
    )
    outputs = provenance.writers(work, expectation)
    peaks = [output.values["peak_running"] for output in outputs if output.values]
    if peaks and all(peak.value > MAX_NUM_SEQS for peak in peaks):
        raise failure(
            f"maxseqs.txt: on a hidden workload, your script lets {peaks[0]} requests run at once.",
            Mistake.SLOT_COUNT,
            evidence=Evidence.REPLAYED,
        )
    return provenance.judge(work, expectation)
