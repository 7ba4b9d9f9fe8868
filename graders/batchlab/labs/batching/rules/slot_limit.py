"""Step 5: the limit on running requests."""

from batchlab.core.model import Evidence, Failed, Finding, Rule, Step
from batchlab.labs.batching.attempt import Attempt
from batchlab.labs.batching.mistakes import Mistake, failure
from batchlab.labs.batching.results import MAXSEQS
from batchlab.labs.batching.rules import files, provenance
from batchlab.readers.pairs import Values
from batchlab_reference.solutions.batching.model import MAX_NUM_SEQS, Model


def _fills_the_slots(model: Model, values: Values) -> bool:
    return values["peak_running"].value == model.maxseqs["peak_running"]


def _within_limit(model: Model, values: Values) -> bool:
    return 1 <= values["peak_running"].value <= model.maxseqs["peak_running"]


_STANDING = provenance.Standing(
    MAXSEQS,
    confirmed=_fills_the_slots,
    replayable=_fills_the_slots,
    follows_workload=False,
    is_this_experiment=lambda values: values["max_num_seqs"].value == MAX_NUM_SEQS,
)


def _cap(attempt: Attempt) -> None:
    cap = attempt.handed_in(MAXSEQS)["max_num_seqs"]
    if cap.value != MAX_NUM_SEQS:
        raise Failed(f"maxseqs.txt: max_num_seqs={cap}, but this step runs with {MAX_NUM_SEQS}.")


def _peak(attempt: Attempt) -> None:
    values = attempt.handed_in(MAXSEQS)
    peak = values["peak_running"]
    if peak.value > MAX_NUM_SEQS:
        raise failure(
            f"maxseqs.txt: peak_running={peak} is over the limit of {MAX_NUM_SEQS}.",
            Mistake.SLOT_COUNT if peak.value == MAX_NUM_SEQS + 1 else None,
            "Admit a request only while a slot is free.",
        )
    if not _within_limit(attempt.visible, values):
        hint = "Record the most requests that run in any one iteration."
        raise files.misfit(attempt, MAXSEQS, ["peak_running"], None, hint)
    files.hold_to_reference(attempt, MAXSEQS)


def _comes_from_scheduler(attempt: Attempt) -> Finding:
    reports = provenance.writers(attempt, _STANDING)
    peaks = [report.values["peak_running"] for report in reports if report.values]
    if peaks and all(peak.value > MAX_NUM_SEQS for peak in peaks):
        raise failure(
            f"maxseqs.txt: on a hidden workload, your script lets {peaks[0]} requests run at once.",
            Mistake.SLOT_COUNT,
            evidence=Evidence.REPLAYED,
        )
    return provenance.judge(attempt, _STANDING)


STEP_5 = Step(
    5,
    "The limit on running requests",
    (
        files.readable(MAXSEQS),
        Rule(f"max_num_seqs is {MAX_NUM_SEQS}", _cap),
        Rule(f"peak_running <= {MAX_NUM_SEQS}", _peak),
        Rule("maxseqs.txt comes from a scheduler", _comes_from_scheduler),
    ),
)
