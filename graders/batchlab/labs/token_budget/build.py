"""The planner's scenarios, and the mistakes that people make in it."""

from collections.abc import Mapping
from typing import Any

from batchlab.kit import Draw, ExamRule, Scenarios, Variation


def _plain(draw: Draw) -> dict[str, Any]:
    budget = draw.pick((256, 512, 1024, 2048, 4096))
    streams = draw.pick((0, *[draw.whole(1, budget // 8)] * 5))
    prompts = [draw.whole(budget // 8, 2 * budget) for _ in range(draw.whole(3, 5))]
    if draw.chance(0.2):
        prompts[0] = budget - streams
    if draw.chance(0.15):
        budget *= 16
    costs = {"step_ms": draw.whole(5, 40), "token_ms": draw.whole(2, 30) / 100}
    return {"budget": budget, "streams": streams, "prompts": prompts, "threshold": 0, **costs}


def _with_threshold(draw: Draw) -> dict[str, Any]:
    scenario = _plain(draw)
    return scenario | {"threshold": int(max(scenario["prompts"]) * draw.uniform(0.12, 0.5))}


def _over_budget(scenario: dict[str, Any], result: Mapping[str, Any]) -> str | None:
    if (most := max(result["step_tokens"], default=0)) > scenario["budget"]:
        return f"a step has {most:,} tokens, which is over the budget of {scenario['budget']:,}"
    return None


PLAIN = Scenarios(
    "plain",
    _plain,
    (
        Variation(
            "streams outside the budget",
            "budget - tokens)",
            'budget + scenario["streams"] - tokens)',
            "streams-outside-the-budget",
            "The running streams' tokens come out of the same budget.",
        ),
        Variation(
            "streams left out of the steps",
            "        tokens = streams\n",
            "        tokens = 0\n",
            "streams-left-out",
            "Every running stream has a token in every step.",
        ),
        Variation(
            "finished prompts never decode",
            "streams += 1",
            "pass",
            "finished-prompts-vanish",
            "Once its prompt is done, a request is a running stream too.",
        ),
        Variation(
            "one prompt a step",
            "                streams += 1\n",
            "                streams += 1\n                break\n",
            "one-prompt-a-step",
            "What one prompt leaves of a step's budget goes to the next.",
        ),
        Variation(
            "the first token a step late",
            "len(step_tokens) + 1",
            "len(step_tokens) + 2",
            "first-token-late",
            "The step that ends a prompt also makes its first token.",
        ),
        Variation(
            "steps counted from 0",
            "len(step_tokens) + 1",
            "len(step_tokens)",
            "counted-from-zero",
            "The first step is number 1.",
        ),
        Variation(
            "the budget for the longest step",
            "* max(step_tokens)",
            "* budget",
            "budget-for-longest-step",
            "No step need fill the budget.",
        ),
    ),
    _over_budget,
)

THRESHOLD = Scenarios(
    "threshold",
    _with_threshold,
    (
        Variation(
            "no threshold",
            'scenario["threshold"] or budget',
            "budget",
            "threshold-ignored",
            "No prompt gets more than the threshold in one step.",
        ),
        Variation(
            "the threshold for all prompts together",
            "        tokens = streams\n",
            "        tokens = streams\n"
            '        budget = min(scenario["budget"], streams + longest_chunk)\n',
            "threshold-for-the-step",
            "The threshold caps each prompt's chunk, and not the step.",
        ),
    ),
    _over_budget,
)


def draw_rules(draw: Draw) -> list[ExamRule]:
    reserve = draw.whole(5, 60)
    order, key = draw.pick(
        (
            ("the fewest tokens left goes first, and among equals the earlier one", "one[1]"),
            ("the most tokens left goes first, and among equals the earlier one", "-one[1]"),
            ("the latest place in the list goes first", "-one[0]"),
        )
    )
    return [
        ExamRule(
            f"Each step keeps {reserve} tokens of its budget unused, and out of `step_tokens`.",
            '= scenario["budget"], ',
            f'= scenario["budget"] - {reserve}, ',
        ),
        ExamRule(
            f"When prompts share a step, the one with {order}. "
            "`first_token_step` stays in the order of the list.",
            "in enumerate(left)",
            f"in sorted(enumerate(left), key=lambda one: {key})",
        ),
    ]
