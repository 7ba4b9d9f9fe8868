"""The scheduler's scenarios, and the mistakes that people make in it."""

from itertools import accumulate
from typing import Any

from batchlab.kit import Draw, ExamRule, Scenarios, Variation


def _scenario(draw: Draw, kv_limited: bool) -> dict[str, Any]:
    slots, step_ms, count = draw.whole(3, 8), draw.whole(8, 20), draw.whole(16, 28)
    # From a server that is sometimes idle to one that is far behind.
    gap = int(step_ms * 40 / slots * draw.pick((0.2, 0.6, 1, 3, 10)))
    arrivals = [0, *accumulate(draw.whole(0, 2 * gap) for _ in range(count - 1))]
    requests = [[arrival, draw.whole(20, 400), draw.whole(2, 50)] for arrival in arrivals]
    return {
        "ks": [1, 4, 8, 16, 32],
        "slots": slots,
        "kv_tokens": max(480, int(250 * slots * draw.uniform(0.4, 0.8))) if kv_limited else None,
        "look_ms": draw.whole(4, 15),
        "step_ms": step_ms,
        "request_ms": 1,
        "requests": requests,
    }


SLOTS = Scenarios(
    "slots",
    lambda draw: _scenario(draw, kv_limited=False),
    (
        Variation(
            "NumPy's percentile",
            "    return sorted(values)[math.ceil(len(values) * 99 / 100) - 1]",
            "    import statistics\n"
            "    return statistics.quantiles(values, n=100, method='inclusive')[98]",
        ),
        Variation(
            "looks are free",
            'now += scenario["look_ms"]',
            "pass",
            "free-looks",
            "Every look takes time, whether or not it admits anyone.",
        ),
        Variation(
            "a look in every step",
            "range(k)",
            "range(1)",
            "k-ignored",
            "Between two looks there are k steps.",
        ),
        Variation(
            "empty steps",
            "            if not made:\n                break\n",
            "",
            "empty-steps",
            "The k steps end early when the last running request is done.",
        ),
        Variation(
            "admission after the look's time",
            "arrival > now or",
            'arrival > now + scenario["look_ms"] or',
            "admitted-during-the-look",
            "A look sees only the requests that had arrived when it began.",
        ),
        Variation(
            "the mean TTFT for the p99",
            "p99(ttfts)",
            "sum(ttfts) / len(ttfts)",
            "mean-for-p99",
            "That is the mean TTFT, and not the p99.",
        ),
        Variation(
            "tokens a millisecond",
            "1000 * sum",
            "sum",
            "seconds-for-milliseconds",
            "The clock is in milliseconds, and the throughput in tokens a second.",
        ),
        Variation(
            "occupancy as a count",
            " / slots",
            "",
            "count-for-share",
            "Occupancy is a share of the slots, from 0 to 1.",
        ),
    ),
)

KV_LIMIT = Scenarios(
    "kv",
    lambda draw: _scenario(draw, kv_limited=True),
    (
        SLOTS.variations[0],
        Variation(
            "no KV limit",
            'scenario["kv_tokens"] or math.inf',
            "math.inf",
            "kv-ignored",
            "A request is admitted only if its tokens fit in the KV pool.",
        ),
        Variation(
            "only prompts take KV",
            "prompt + output",
            "prompt",
            "output-not-reserved",
            "A request reserves room for its output too.",
        ),
    ),
)


def draw_rules(draw: Draw) -> list[ExamRule]:
    most, admission_ms = draw.whole(2, 3), draw.whole(2, 19)
    return [
        ExamRule(
            f"One look admits at most {most} requests.",
            "        while queue and len(made) < slots:",
            f"        room = min(slots, len(made) + {most})\n"
            "        while queue and len(made) < room:",
        ),
        ExamRule(
            f"A look takes {admission_ms} ms more for each request that it admits.",
            "\n\n        for _ in ",
            f"\n        now += {admission_ms} * list(made.values()).count(0)\n\n        for _ in ",
        ),
    ]
