"""The cache's scenarios, and the mistakes that people make in it."""

from collections.abc import Mapping
from typing import Any

from batchlab.kit import Draw, ExamRule, Scenarios, Variation


def _scenario(draw: Draw, lanes: bool) -> dict[str, Any]:
    experts = draw.shuffled(range(draw.whole(20, 36)))

    def routed(count: int) -> list[int]:
        """Some experts are far more popular than others."""
        picks = (experts[int(len(experts) * draw.uniform(0, 1) ** 2)] for _ in range(count))
        return list(dict.fromkeys(picks))

    steps = []
    for _ in range(draw.whole(20, 30)):
        needed = routed(4)
        guesses = [e for e in needed if draw.chance(0.4)] + routed(1) if lanes else []
        steps.append({"prefetch": list(dict.fromkeys(guesses)), "experts": needed})
    lane = draw.pick(("off", "steal", "no-steal", "steal", "no-steal")) if lanes else "off"
    return {"vram": draw.whole(3, 6), "host": draw.whole(8, 14), "lane": lane, "steps": steps}


def _not_once(scenario: dict[str, Any], result: Mapping[str, Any]) -> str | None:
    needed = sum(len(step["experts"]) for step in scenario["steps"])
    if (computed := result["on_gpu"] + result["on_cpu"]) != needed:
        return f"{computed} experts are computed, but {needed} are needed, each exactly once"
    return None


TIERS = Scenarios(
    "tiers",
    lambda draw: _scenario(draw, lanes=False),
    (
        Variation(
            "least recently used",
            "uses[expert] += 1",
            "uses[expert] = max(uses.values(), default=0) + 1",
            "recent-for-frequent",
            "Evict the expert that was used least often, not the one that was used longest ago.",
        ),
        Variation(
            "counts forgotten on eviction",
            "tier.remove(min(tier, key=lambda held: (uses[held], held)))",
            "tier.remove(gone := min(tier, key=lambda held: (uses[held], held)))\n"
            "            uses[gone] = 0",
            "counts-forgotten",
            "An expert keeps its count when it is evicted.",
        ),
        Variation(
            "ties to the highest id",
            "(uses[held], held)",
            "(uses[held], -held)",
            "wrong-tie-break",
            "Among equal counts, the lowest id goes.",
        ),
        Variation(
            "disk reads bypass the host",
            'put(expert, host, scenario["host"])',
            "pass",
            "host-bypassed",
            "An expert that is read from disk stays in host memory.",
        ),
    ),
    _not_once,
)

LANE = Scenarios(
    "lane",
    lambda draw: _scenario(draw, lanes=True),
    (
        Variation(
            "the lane's experts computed twice",
            "                continue\n",
            '                totals["on_gpu"] += expert in step["prefetch"]\n'
            "                continue\n",
            "computed-twice",
            "An expert that the prefetch brought and the lane took is computed once.",
        ),
        Variation(
            "no prefetch",
            'step["prefetch"]',
            "[]",
            "prefetch-ignored",
            "The prefetch comes before the step's look-ups.",
        ),
        Variation(
            "a prefetch counted as a use",
            "            if expert not in host:\n",
            "            uses[expert] += 1\n            if expert not in host:\n",
            "prefetch-counted",
            "A prefetch is no use of an expert.",
        ),
        Variation(
            "the lane never steals",
            'lane == "steal" or (lane == "no-steal" and not in_vram)',
            'lane != "off" and not in_vram',
            "never-steals",
            "A stealing lane also takes experts that are in VRAM.",
        ),
        Variation(
            "the lane always steals",
            'lane == "steal" or (lane == "no-steal" and not in_vram)',
            'lane != "off"',
            "always-steals",
            "Without stealing, an expert in VRAM stays with the GPU.",
        ),
    ),
    _not_once,
)


def draw_rules(draw: Draw) -> list[ExamRule]:
    period, (order, reverse) = draw.whole(3, 9), draw.pick((("rising", False), ("falling", True)))
    return [
        ExamRule(
            f"After every {period} steps, each expert's count is halved, rounding down.",
            '    for step in scenario["steps"]:\n',
            '    for done, step in enumerate(scenario["steps"]):\n'
            f"        if done % {period} == 0:\n"
            "            uses = Counter({expert: n // 2 for expert, n in uses.items()})\n",
        ),
        ExamRule(
            f"A step takes the experts that it needs in {order} order of their ids. The "
            "prefetches keep the order of their list.",
            'in step["experts"]:',
            f'in sorted(step["experts"], reverse={reverse}):',
        ),
    ]
