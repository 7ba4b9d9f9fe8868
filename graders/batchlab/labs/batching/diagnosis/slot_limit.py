"""Step 5: the limit on running requests."""

from batchlab.kit import Evidence, Failed, Finding, Values
from batchlab.labs.batching.diagnosis import files, provenance
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import MAXSEQS
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import MAX_NUM_SEQS, Model


def _fills_the_slots(model: Model, values: Values) -> bool:
    return values["peak_running"].value == model.maxseqs["peak_running"]


_EXPECTATION = provenance.Expectation(
    MAXSEQS,
    confirmed=_fills_the_slots,
    replayable=_fills_the_slots,
    follows_workload=False,
    is_this_experiment=lambda values: values["max_num_seqs"].value == MAX_NUM_SEQS,
)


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
    outputs = provenance.writers(work, _EXPECTATION)
    peaks = [output.values["peak_running"] for output in outputs if output.values]
    if peaks and all(peak.value > MAX_NUM_SEQS for peak in peaks):
        raise failure(
            f"maxseqs.txt: on a hidden workload, your script lets {peaks[0]} requests run at once.",
            Mistake.SLOT_COUNT,
            evidence=Evidence.REPLAYED,
        )
    return provenance.judge(work, _EXPECTATION)
