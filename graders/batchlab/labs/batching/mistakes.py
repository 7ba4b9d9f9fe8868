"""The mistakes that feedback names. Reports carry the name; students read the hint."""

from enum import StrEnum

from batchlab.kit import Evidence, Failed


class Mistake(StrEnum):
    COLUMNS_SWAPPED = "prefill-decode-swapped"
    CONSTANTS = "constants"
    CUT_SHORT = "cut-short"
    DIFFERENT_REQUESTS = "different-requests"
    FIRST_MISS = "first-miss"
    IDLE_SLOTS = "idle-slots-counted"
    LAST_BATCH = "last-batch-dropped"
    MEAN_FOR_P99 = "mean-for-p99"
    MEAN_LENGTH = "mean-length"
    MISSES_TARGET = "misses-target"
    NEVER_REFILLED = "never-refilled"
    NOT_MAXIMAL = "not-maximal"
    OTHER_RUN = "throughput-of-another-run"
    OTHER_VARIANT = "stale-or-other-variant"
    PERCENTAGE = "percentage"
    PERCENTILE = "wrong-percentile"
    PROMPTS_COUNTED = "prompts-counted"
    QUEUE_AVERAGE = "queue-average"
    REORDERED = "reordered"
    SECONDS = "seconds-for-milliseconds"
    SLOT_COUNT = "slot-count"
    STILL_QUEUED = "queued-left-out"
    TOO_FAST = "throughput-too-high"
    TOO_LITTLE_WAITING = "too-little-waiting"
    WAIT_FALLS = "wait-falls"


HINTS = {
    Mistake.COLUMNS_SWAPPED: "Prefill and decode look swapped: prefill is the cost of the prompt "
    "tokens, and decode that of the output tokens.",
    Mistake.CONSTANTS: "The numbers look like constants. Compute them from the lab's "
    "requests.json on every run.",
    Mistake.CUT_SHORT: "Sequences look cut short. Every request runs until it has made all of "
    "its output tokens, and the run ends only when the last one has.",
    Mistake.DIFFERENT_REQUESTS: "The two methods seem to serve different requests. Give both the "
    "same requests, all of them, from the lab's requests.json.",
    Mistake.FIRST_MISS: "It looks like the first concurrency that misses the target. Report the "
    "last that meets it.",
    Mistake.IDLE_SLOTS: "Idle slots seem to be counted as work. A slot whose request has ended "
    "makes no tokens.",
    Mistake.LAST_BATCH: "The last batch seems to be left out. It runs even though it is not full.",
    Mistake.MEAN_FOR_P99: "The mean seems to be used in place of the p99.",
    Mistake.MEAN_LENGTH: "Each batch seems to end at its mean length. A static batch ends when "
    "its longest request does.",
    Mistake.MISSES_TARGET: "Requests that are admitted together wait for each other's prefill, and "
    "the target is on the p99.",
    Mistake.NEVER_REFILLED: "Slots seem never to be refilled. Admit waiting requests at every "
    "iteration, not only when the whole batch has ended.",
    Mistake.NOT_MAXIMAL: "It is feasible, but not the largest. Try every concurrency, and keep "
    "the largest that meets the target.",
    Mistake.OTHER_RUN: "Report the throughput of the run at max_concurrency.",
    Mistake.OTHER_VARIANT: "The file may be mistyped, out of date, or made from another workload, "
    "such as another student's variant. Run your script again on your own input.",
    Mistake.PERCENTAGE: "It looks like a percentage. Give a fraction between 0 and 1.",
    Mistake.PERCENTILE: "A lower percentile, or the mean, seems to be used in place of the p99.",
    Mistake.PROMPTS_COUNTED: "Prompt tokens seem to be counted as output. Only output tokens "
    "take decode steps and count towards throughput.",
    Mistake.QUEUE_AVERAGE: "Average the queue's length over the iterations.",
    Mistake.REORDERED: "The requests seem to be sorted by length. Serve them in file order: a "
    "server does not know a request's length in advance.",
    Mistake.SECONDS: "Seconds and milliseconds seem to be mixed up. Times are in milliseconds, "
    "and throughput is per second.",
    Mistake.SLOT_COUNT: "The number of slots looks wrong. Check the batch size, and whether a "
    "comparison with it is off by one.",
    Mistake.STILL_QUEUED: "Requests that are still queued when the run stops seem to be left out, "
    "and they wait longest. Run until every request has been admitted.",
    Mistake.TOO_FAST: "Each client gets one token a step at most.",
    Mistake.TOO_LITTLE_WAITING: "No server with 32 slots gets through that work so soon. Take the "
    "p99 of the waits in a simulation on 32 slots, and not from a formula or stored numbers.",
    Mistake.WAIT_FALLS: "Serve the same requests at every rate, with 1000 / rps ms between "
    "arrivals, and run until every request has been admitted.",
}


def failure(
    problem: str,
    mistake: Mistake | None,
    otherwise: str = "",
    *,
    expected: str = "",
    evidence: Evidence = Evidence.RECOMPUTED,
) -> Failed:
    """The problem, then the mistake's hint, or `otherwise` if no known mistake explains it."""
    hint = HINTS[mistake] if mistake else otherwise
    return Failed(f"{problem} {hint.strip()}".strip(), mistake, expected, evidence)
