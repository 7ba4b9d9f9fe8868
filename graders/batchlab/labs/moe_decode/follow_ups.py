"""The follow-up questions, and their keys."""

from batchlab.kit import Choice, Level, Option, Question, Topic
from batchlab_reference.solutions.moe_decode.model import DecodeCase


def questions(case: DecodeCase) -> list[Question]:
    return [_plateau(case)]


def _plateau(case: DecodeCase) -> Question:
    why = "Set each of the two limits against the clients of the second run."
    options = {
        frozenset({"kv", "running"}): Option(
            "Each of the two would, so lifting just one would let few more in.",
            "both-limits-blamed",
            why,
        ),
        frozenset({"running"}): Option(
            "The running limit would, while the KV pool has room for more.",
            "running-limit-blamed",
            why,
        ),
        frozenset({"kv"}): Option(
            "The KV pool would, while the running limit is still a long way off.",
            "kv-blamed",
            why,
        ),
        frozenset(): Option(
            "Neither would, so the cards themselves are the likely bottleneck.",
            "limits-overlooked",
            why,
        ),
    }
    after, busier = case.runs[1:]
    return Question(
        "plateau_cause",
        Topic.CAPACITY,
        Level.STAFF,
        f"Going from {after.concurrency:,} to {busier.concurrency:,} clients gained nothing. Take "
        "the KV pool and the running limit one at a time, as if the other were lifted. Which would "
        "keep the added clients waiting?",
        Choice(tuple(options.values()), list(options).index(case.limits_at_the_plateau)),
        f"The pool holds about {case.kv_ceiling:,.0f} requests, and the flag allows "
        f"{after.running_limit:,}. The lower of the two binds first. If neither leaves room for "
        "the added clients, the plateau fits both, and lifting one only brings you to the other.",
    )
