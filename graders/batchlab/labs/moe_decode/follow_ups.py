"""The follow-up questions, and their keys."""

from batchlab.kit import Choice, Level, Option, Question, Topic
from batchlab_reference.solutions.moe_decode.model import DecodeCase


def questions(case: DecodeCase) -> list[Question]:
    return [_plateau(case)]


def _plateau(case: DecodeCase) -> Question:
    why = "Set each of the two limits against the clients of the second run."
    options = {
        frozenset({"kv", "running"}): Option(
            "The KV pool or the running limit: both were reached, so the runs fit either.",
            "both-limits-blamed",
            why,
        ),
        frozenset({"running"}): Option(
            "The running limit: it was already reached, and the KV pool had room to spare.",
            "running-limit-blamed",
            why,
        ),
        frozenset({"kv"}): Option(
            "The KV pool: it was already full, and the running limit was still far off.",
            "kv-blamed",
            why,
        ),
        frozenset(): Option(
            "Neither the KV pool nor the running limit: both had room for the new clients.",
            "limits-overlooked",
            why,
        ),
    }
    after, busier = case.runs[1:]
    return Question(
        "plateau_cause",
        Topic.CAPACITY,
        Level.STAFF,
        f"Going from {after.concurrency:,} to {busier.concurrency:,} clients gained nothing. What "
        "do the figures point to?",
        Choice(tuple(options.values()), list(options).index(case.limits_at_the_plateau)),
        f"The pool holds about {case.kv_ceiling:,.0f} requests, and the flag allows "
        f"{after.running_limit:,}. A limit that was reached would hold the new clients back. If "
        "both were, only raising one of them could tell which binds.",
    )
