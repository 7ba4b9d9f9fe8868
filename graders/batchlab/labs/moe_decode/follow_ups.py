"""The follow-up questions, and their keys."""

from batchlab.kit import Choice, Level, Option, Question, Topic
from batchlab_reference.solutions.moe_decode.model import DecodeCase


def questions(case: DecodeCase) -> list[Question]:
    return [_MORE_STEPS, _LATE_ADMISSION, _UTILISATION, _plateau(case), _PIPELINE, _FLAG_IN_EFFECT]


_MORE_STEPS = Question(
    "more_steps",
    Topic.SCHEDULING,
    Level.BASE,
    "A scheduler looks at its queue once in k decode steps. Is a larger k always better for "
    "throughput?",
    Choice(
        (
            Option("No. Looks cost less, but a freed slot stays empty until the next one."),
            Option(
                "Yes. Each look costs time, so fewer looks always leave more for decoding.",
                "more-is-always-better",
                "Follow the occupancy as k grows.",
            ),
            Option(
                "Yes. More requests gather between looks, so every batch is larger.",
                "waiting-fills-batches",
                "They gather in the queue, and the batch only shrinks between looks.",
            ),
            Option(
                "No. Each step gets slower, as it must do the work of k tokens for every request.",
                "steps-are-fused",
                "A step still makes one token a request.",
            ),
        )
    ),
    "The saving is the look's cost over k, which soon fades. The loss of occupancy keeps growing, "
    "so throughput peaks and then falls.",
)

_LATE_ADMISSION = Question(
    "late_admission",
    Topic.SCHEDULING,
    Level.SENIOR,
    "Which figure pays first for a larger k?",
    Choice(
        (
            Option("TTFT: a request that has arrived waits longer to be let in."),
            Option(
                "TPOT: tokens are held back, and are only sent out at the next look.",
                "tpot-for-ttft",
                "A running request gets a token in every step, whatever k is.",
            ),
            Option(
                "KV use: each token takes k times as much of the pool.",
                "kv-grows-with-k",
                "A token's KV is the same size however it was scheduled.",
            ),
            Option(
                "None: the same steps run, and only in another order.",
                "admission-is-free",
                "Think of a request that arrives just after a look.",
            ),
        )
    ),
    "Late admission raises TTFT. It does not raise TPOT, nor the KV that a token uses.",
)

_UTILISATION = Question(
    "utilisation",
    Topic.HARDWARE,
    Level.BASE,
    "nvidia-smi shows utilization.gpu at 100%. Is the GPU saturated?",
    Choice(
        (
            Option("Unknown. It only says that some kernel was running all the time."),
            Option(
                "Yes. It says that all of the multiprocessors were kept busy.",
                "utilisation-for-occupancy",
                "One small kernel on one multiprocessor also reads 100%.",
            ),
            Option(
                "Yes. It says that the arithmetic ran at the card's peak rate.",
                "utilisation-for-flops",
                "Set that beside the power, and the share of the peak.",
            ),
            Option(
                "Unknown. It only says that the card's memory is fully allocated.",
                "utilisation-for-memory",
                "That is memory.used.",
            ),
        )
    ),
    "It is the share of a short period in which any kernel ran. Power, and the rate against the "
    "peak, say how hard the card works.",
)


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


_PIPELINE = Question(
    "pipeline",
    Topic.EVIDENCE,
    Level.STAFF,
    "You swap tensor parallelism for pipeline parallelism, which sends far less between the "
    "cards, and keep every stage fed. The power stays as low as before. What does that rule out?",
    Choice(
        (
            Option("Communication as the main cause. Memory and kernel launches remain."),
            Option(
                "Communication and memory. Only kernel launches remain.",
                "memory-ruled-out",
                "Each card still reads its experts' weights for a few rows.",
            ),
            Option(
                "Every cause but arithmetic. The cards are at the limit of their compute.",
                "compute-bound",
                "Cards at the limit of their compute draw most of their power.",
            ),
            Option(
                "Memory and kernel launches. Only communication remains.",
                "wrong-cause-removed",
                "Ask which cause the swap took away, and whether the symptom went with it.",
            ),
        )
    ),
    "Taking a cause away and keeping the symptom rules out that cause, and no other.",
)

_FLAG_IN_EFFECT = Question(
    "flag_in_effect",
    Topic.EVIDENCE,
    Level.STAFF,
    "You restart the server with a new value for the decode-steps flag. How do you know that it is "
    "in effect?",
    Choice(
        (
            Option("The new process logs it, and the admissions' timing really does change."),
            Option(
                "The launch script has it, and the health check passes after the restart.",
                "flags-are-facts",
                "The old process may still hold the port, and answer the health check.",
            ),
            Option(
                "The new process logs it in server_args, so the scheduler must be using it.",
                "logged-means-used",
                "That shows that it was parsed. Nothing need ever read it.",
            ),
            Option(
                "The throughput of the next run is different from that of the last.",
                "noise-for-effect",
                "No two runs have the same throughput.",
            ),
        )
    ),
    "Check that the process is new, that it got the flag, and that the flag does anything.",
    caveat="It matters here: SGLang's scheduler read this flag in 0.3.5, and in no sampled release "
    "since. 1.0.1 warns that it has no effect.",
)
