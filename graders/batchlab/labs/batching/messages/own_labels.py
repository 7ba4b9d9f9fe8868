"""Steps 5, 6 and 8: the scripts that print a result in words or tables of their own."""

from dataclasses import replace

from batchlab.kit import Values
from batchlab.labs.batching.layouts import Layout, find_column, find_peak, find_single
from batchlab.labs.batching.results import MAXSEQS, QUEUE, TUNE, Output, ResultFile, output_of
from batchlab.labs.batching.work import BatchingWork
from batchlab_reference.solutions.batching.model import MAX_NUM_SEQS, RATES, queue_key


def writers(work: BatchingWork, result: ResultFile) -> list[Output]:
    """What they print on the hidden workload."""
    if work.strict:
        return []
    values = work.handed_in(result)
    # The reference's hidden numbers are known, which saves a replay.
    if work.is_reference(result, values, work.visible):
        known, replay = result.as_numbers(work.hidden), work.on_hidden
    else:
        known, replay = values, work.on_visible()
    found = []
    for script, run in replay.runs.items():
        layout = _layout(result, output_of(run, result).text, known)
        if layout and script in work.on_hidden.runs:
            found.append(replace(output_of(work.on_hidden.runs[script], result), layout=layout))
    return [output for output in found if output.values and _is_an_answer(output, values)]


def _layout(result: ResultFile, text: str, known: Values) -> Layout | None:
    if result is QUEUE:
        queues, waits = (
            find_column(text, {queue_key(name, r): known[queue_key(name, r)] for r in RATES})
            for name in ("avg_queue", "p99_wait_ms")
        )
        return Layout(queues | waits, {}) if queues and waits else None
    setting, *measured = result.fields
    find = find_peak if result is MAXSEQS else find_single
    places = {key: place for key in measured if (place := find(text, known[key]))}
    return Layout(places, {setting: known[setting]}) if len(places) == len(measured) else None


def _is_an_answer(output: Output, handed_in: Values) -> bool:
    """Step 4's slots and throughput may be step 8's by chance, but its slots never change."""
    if output.result is not TUNE or not output.values:
        return True
    clients = handed_in["max_concurrency"].value
    return clients >= MAX_NUM_SEQS or output.values["max_concurrency"].value != clients
