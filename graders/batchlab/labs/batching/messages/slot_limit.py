"""Step 5: the limit on running requests."""

import re
from functools import partial

from batchlab.kit import Evidence, Failed, Finding, Values, printable
from batchlab.labs.batching.designed import Designs
from batchlab.labs.batching.messages import files, provenance
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import MAXSEQS, Output
from batchlab.labs.batching.work import BatchingWork, NoResult
from batchlab_reference.solutions.batching.model import BATCH_SIZE, MAX_NUM_SEQS, Model

# Source that states the peak, as 32 or as the limit's own variable, and does not measure it.
_STATES_THE_PEAK = re.compile(
    rb"(?m)^[^#\n]*[\"'](?:[^#\n]*peak_running[\"']? ?[=:] ?32\b"
    rb"|max_num_seqs=(\{\w+\}).{1,3}peak_running=\1)"
)


def _fills_the_slots(model: Model, values: Values) -> bool:
    return values["peak_running"].value == model.maxseqs["peak_running"]


def _measures_the_peak(work: BatchingWork, output: Output) -> bool:
    """A right peak is 32 on any usual workload, so a script that only states it would pass."""
    if not output.values or output.values["max_num_seqs"].value != MAX_NUM_SEQS:
        return False
    if not any(map(_STATES_THE_PEAK.search, work.sources_of(output.script))):
        return True
    try:
        values = work.on_designed(output, work.hidden.requests[: MAX_NUM_SEQS - 8])
    except NoResult:
        return True
    return not values or values["peak_running"].value != MAX_NUM_SEQS


def _fills_them_under_load(work: BatchingWork, writer: Output) -> bool:
    """Light traffic leaves slots free, but not once the replies are long enough."""
    if provenance.confirmed_on_both(work, _fills_the_slots, writer):
        return True
    designs, before = Designs(work.task.hidden_seed), work.handed_in(MAXSEQS)["peak_running"].value
    for tokens in (designs.long_reply, 3 * designs.long_reply):
        values = work.on_designed(writer, designs.alike(1, tokens))
        if not values:
            return False
        peak = values["peak_running"].value
        # Any other peak that never moves may be the number of clients.
        if peak > MAX_NUM_SEQS or (peak == before and peak in (BATCH_SIZE, MAX_NUM_SEQS - 1)):
            raise failure(
                f"maxseqs.txt: on a workload of long replies, {printable(writer.script)} runs "
                f"{peak:g} requests at once, and not {MAX_NUM_SEQS}.",
                Mistake.SLOT_COUNT,
                evidence=Evidence.REPLAYED,
            )
        if peak in (before, MAX_NUM_SEQS):
            return peak == MAX_NUM_SEQS
        before = peak
    return False


def why_peak_is_over(work: BatchingWork, limit: int) -> Failed:
    peak = work.handed_in(MAXSEQS)["peak_running"]
    problem = f"maxseqs.txt: peak_running={peak} is over the limit of {limit}."
    if peak.value == limit + 1:
        return failure(problem, Mistake.SLOT_COUNT)
    return Failed(f"{problem} Admit a request only while a slot is free.", Mistake.SLOT_COUNT)


def why_impossible(work: BatchingWork) -> Failed:
    hint = "Record the most requests that run in any one iteration."
    return files.misfit(work, MAXSEQS, ["peak_running"], None, hint)


def check_comes_from_scheduler(work: BatchingWork) -> Finding:
    expectation = provenance.Expectation(
        MAXSEQS,
        _fills_the_slots,
        partial(_fills_them_under_load, work),
        follows_workload=False,
        is_this_experiment=partial(_measures_the_peak, work),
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
