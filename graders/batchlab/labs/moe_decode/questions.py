"""The questions about the three runs, and their keys."""

from collections.abc import Iterator

from batchlab.kit import Choice, Figure, Level, Miss, Option, Question, Topic, Trap, Unit, Word
from batchlab_reference.solutions.comparison import change
from batchlab_reference.solutions.moe_decode.model import DecodeCase


def questions(case: DecodeCase) -> list[Question]:
    return [
        *_expert_tokens(case),
        _kv_ceiling(case),
        _gain(case),
        _power_share(case),
        *_peak_shares(case),
        _credit(case),
        _next_experiment(case),
        _plateau(case),
    ]


def _expert_tokens(case: DecodeCase) -> Iterator[Question]:
    for when, run in zip(("before", "after"), case.runs, strict=False):
        tokens = case.tokens_an_expert(run)
        traps = (
            Trap(tokens / case.active, "one-expert-a-token", "A token goes to several experts."),
            Trap(
                case.tokens_an_expert(run._replace(running_limit=run.concurrency)),
                "clients-for-running",
                "A batch is made of running requests, not of clients.",
            ),
        )
        yield Question(
            f"expert_tokens_{when}",
            Topic.HARDWARE,
            Level.BASE,
            f"{when.capitalize()} the change, if as many requests ran as the flag allows, how many "
            "tokens would an expert get in one decode step, on average?",
            Figure(tokens, Unit.NUMBER, traps),
            f"{run.running_limit:,} x {case.active} / {case.experts}. However large the "
            "batch, each expert's matrix product has few rows.",
        )


def _kv_ceiling(case: DecodeCase) -> Question:
    return Question(
        "kv_ceiling",
        Topic.CAPACITY,
        Level.BASE,
        "About how many requests does the KV pool hold at once?",
        Figure(case.kv_ceiling, Unit.NUMBER, is_rough=True),
        f"{case.kv_tokens:,} / {case.request_tokens}. No flag lets more than that run.",
    )


def _gain(case: DecodeCase) -> Question:
    before, after, _ = (run.tokens_per_s for run in case.runs)
    base = Trap(1 - before / after, "wrong-base", "A change is a share of the figure before it.")
    return Question(
        "gain",
        Topic.READING,
        Level.BASE,
        "By how much did the throughput change, at the same number of clients?",
        Figure(change(before, after), Unit.RATE_CHANGE, (base,)),
        f"{after:,g} / {before:,g} - 1, from one run of each.",
    )


def _power_share(case: DecodeCase) -> Question:
    return Question(
        "power_share",
        Topic.HARDWARE,
        Level.BASE,
        "What share of their power limit did the cards draw?",
        Figure(case.power_w / case.power_limit_w, Unit.SHARE),
        f"{case.power_w:g} / {case.power_limit_w:g}. Arithmetic units that work draw power, so "
        "these mostly wait.",
    )


def _peak_shares(case: DecodeCase) -> Iterator[Question]:
    for end, tflops in zip(("low", "high"), case.decode_tflops, strict=True):
        share = tflops / case.dense_peak_tflops
        traps = (
            Trap(
                share / 2,
                "sparse-peak",
                "That needs twice the dense peak. If you mean the sparse peak, say so.",
            ),
            Trap(
                tflops / case.plateau_tflops, "plateau-for-peak", "The plateau is below the peak."
            ),
        )
        yield Question(
            f"peak_share_{end}",
            Topic.HARDWARE,
            Level.SENIOR,
            f"What share of the dense peak is {tflops:g} TFLOPS?",
            Figure(share, Unit.SHARE, traps, if_said=("sparse", share / 2)),
            f"The dense peak is {case.plateau_tflops:,g} / {case.plateau_share:g}, or about "
            f"{case.dense_peak_tflops:,.0f}. Data sheets often quote twice that, for sparse "
            "weights.",
        )


def _credit(case: DecodeCase) -> Question:
    flag = Miss("Look at everything that differs between the first two runs.", "credits-one-flag")
    neither = Miss("Count the flags that differ between the first two runs.", "sees-a-confound")
    return Question(
        "credit",
        Topic.EVIDENCE,
        Level.SENIOR,
        "Leave noise aside, and take it that both flags work as they are meant to. Which one "
        "flag, if any, do these runs allow you to credit with the gain?",
        Word(
            case.credited,
            {"running-limit": flag, "decode-steps": flag, "neither": neither},
            {
                "running-limit": ("max running requests", "running", "running requests"),
                "decode-steps": ("num continuous decode steps", "steps", "continuous decode steps"),
                "neither": (
                    "no flag",
                    "no single flag",
                    "neither flag",
                    "cannot tell",
                    "can't tell",
                ),
            },
        ),
        "A gain can be credited to a flag only if nothing else changed with it. When two change "
        "at once, either may have done it all.",
    )


def _next_experiment(case: DecodeCase) -> Question:
    steps = case.runs[1].decode_steps
    return Question(
        "next_experiment",
        Topic.EVIDENCE,
        Level.SENIOR,
        "Suppose that you have made sure that this server heeds the decode-steps flag. What "
        "experiment would show whether to raise it further?",
        Choice(
            (
                Option(
                    f"Try {2 * steps} and {4 * steps} steps, three runs each, for tok/s and "
                    "p99 TTFT."
                ),
                Option(
                    f"Sweep only the steps, from 1 to {8 * steps}, one long run each, for tok/s "
                    "and p99 TTFT.",
                    "one-run-each",
                    "One run of each cannot tell a gain from noise.",
                ),
                Option(
                    "Scale both flags up in proportion, five runs each, for tok/s and p99 TTFT.",
                    "two-changes",
                    "Whatever came of it, you could not say which flag did it.",
                ),
                Option(
                    "Vary only the steps, five runs each, for tok/s and TPOT.",
                    "no-tail-latency",
                    "That would show what the flag gains, and hide what it costs.",
                ),
            )
        ),
        "First check that the flag does anything. Then change one thing, repeat it, and record "
        "the figure that is likely to get worse.",
    )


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
