"""The lab behind checks/test_token_budget.py, and the case that a candidate reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batchlab.kit import Draw, Files, InterviewLab, markdown
from batchlab.labs.token_budget import build, measure, questions
from batchlab_reference.solutions.token_budget import model
from batchlab_reference.solutions.token_budget.model import Bounds, BudgetCase, SlowStart


def _evidence(case: BudgetCase) -> str:
    small, large = map(markdown.number, case.budgets)
    cells = [
        (row.rate, budget, cell)
        for row in case.rows
        for budget, cell in ((small, row.small), (large, row.large))
    ]
    clocks = " to ".join(map(markdown.number, case.clock_mhz))
    rows = [
        (
            markdown.number(rate),
            budget,
            _figure(cell.ttft, cell.ttft_range),
            cell.tpot,
            _figure(cell.itl, cell.itl_range),
            markdown.number(cell.clock_mhz) if cell.clock_mhz else clocks,
        )
        for rate, budget, cell in cells
    ]
    header = ("Requests/s", "Budget", "Median TTFT, ms", "Median TPOT, ms", "p99 ITL, ms")
    has_ranges = any(_is_whole(cell.ttft_range) for *_, cell in cells)
    return markdown.page(
        f"The server is {case.server}. It mostly gets {case.rows[0].rate:g} requests a second, "
        f"with prompts of {_from_to(case.prompt_tokens)} tokens and replies of "
        f"{_from_to(case.output_tokens)}, evenly spread. Its token budget is {small}. "
        "To cut TTFT, a colleague wants "
        f"`--max-num-batched-tokens {case.budgets[1]}`, and has measured both at fixed rates.",
        "Each figure is the median of three seeds"
        + (", with their range in brackets." if has_ranges else "."),
        markdown.table((*header, "Clock, MHz"), *rows),
        " ".join(_what_is_known(case)),
    )


def _draw(chance: Draw) -> dict[str, Any]:
    small = chance.pick((1024, 2048, 4096))
    rate, clock = chance.pick((0.25, 0.4, 0.5, 0.8)), chance.whole(1700, 2500)
    slow_start = chance.pick(list(SlowStart))
    ttft, tpot, itl = chance.uniform(300, 600), chance.uniform(60, 170), chance.uniform(250, 450)

    def cell(ttft: float, tpot: float, itl: float, speed: float = 1) -> dict[str, Any]:
        figures = {"ttft": round(ttft), "tpot": round(tpot, 1), "itl": round(itl)}
        ranges = {f"{key}_range": _spread(chance, figures[key]) for key in ("ttft", "itl")}
        return {**figures, **ranges, "clock_mhz": round(clock * speed) + chance.whole(-6, 6)}

    speed = chance.uniform(0.6, 0.75) if slow_start is SlowStart.CLOCK else 1
    slow, stall = ttft * chance.uniform(1.35, 1.7), itl * chance.uniform(1.1, 1.5)
    gain, cost = chance.uniform(0.55, 0.86), chance.uniform(1.15, 2.4)
    pairs = [(cell(slow, tpot, stall, speed), cell(slow * gain, 0.95 * tpot, stall * cost, speed))]
    for load in (1, chance.uniform(1.15, 1.4)):
        figures = (ttft * load, tpot * 1.05 * load, itl * load)
        # Together with the slow starts, the clock explains a row in half of all variants.
        throttled = load > 1 and slow_start is not SlowStart.CLOCK and chance.chance(0.25)
        speed = chance.uniform(0.75, 0.85) if throttled else 1
        others = (figure * chance.uniform(0.985, 1.015) / speed for figure in figures)
        pairs.append((cell(*figures), cell(next(others), next(others), next(others), speed)))

    before, after = pairs[0]
    if not chance.chance():
        _overlap(chance, "ttft", stretched=after, into=before)
    if not chance.chance():
        _overlap(chance, "itl", stretched=before, into=after)
    if slow_start is SlowStart.NOISE:
        _overlap(chance, "ttft", stretched=pairs[1][0], into=before)
    return {
        "server": "a mixture-of-experts model on one GPU",
        "budgets": [small, small * chance.pick((4, 8))],
        "prompt_tokens": [small // 2, small * 2],
        "output_tokens": [chance.pick((32, 64, 96)), chance.pick((192, 256, 320))],
        "clock_mhz": [clock - 6, clock + 6],
        "rows": [
            {"rate": rate * 2**n, "small": one, "large": other}
            for n, (one, other) in enumerate(pairs)
        ],
    }


def _spread(chance: Draw, median: float) -> list[int]:
    return [round(median * (1 + sign * chance.uniform(0.02, 0.055))) for sign in (-1, 1)]


def _overlap(chance: Draw, metric: str, stretched: dict[str, Any], into: dict[str, Any]) -> None:
    """One seed of the cell with the lower median reaches into the other's range."""
    reach = into[f"{metric}_range"][0] * chance.uniform(1.02, 1.08)
    stretched[f"{metric}_range"][1] = round(reach)


def _what_is_known(case: BudgetCase) -> Iterator[str]:
    """Of the seeds, where their ranges are not in the table."""
    names = {"ttft": "TTFT", "itl": "ITL"}
    for row in case.rows:
        if not all(_is_whole(cell.ttft_range) for cell in (row.small, row.large)):
            said = (
                f"the two budgets' {name} ranges {'do not ' * (key in row.apart)}overlap"
                for key, name in names.items()
            )
            yield f"At a rate of {row.rate:g}, {', and '.join(said)}."
    for row in case.rows:
        least, most = row.small.ttft_range
        if (least or most) and not _is_whole(row.small.ttft_range):
            bound = f"above {least}" if least else f"below {most}"
            yield f"With the smaller budget at {row.rate:g}, every seed's TTFT is {bound} ms."


def _is_whole(bounds: Bounds) -> bool:
    return None not in bounds


def _figure(median: float, bounds: Bounds) -> str:
    least, most = bounds
    return markdown.number(median) + (
        f" ({markdown.number(least)}-{markdown.number(most)})" if least and most else ""
    )


def _from_to(ends: tuple[int, int]) -> str:
    return " to ".join(map(markdown.number, ends))


class TokenBudget(InterviewLab[BudgetCase]):
    name = "token-budget"
    title = "What a bigger prefill chunk costs"
    script = Path(model.__file__).parent / "scripts" / "planner.py"
    data_faults = measure.FAULTS

    parse_case = staticmethod(BudgetCase.of)
    draw = staticmethod(_draw)
    draw_rules = staticmethod(build.draw_rules)
    evidence = staticmethod(_evidence)
    questions = staticmethod(questions.questions)
    charts = staticmethod(measure.charts)

    def attachments(self, case: BudgetCase) -> Files:
        return measure.grid(case).profile()

    def commands(self, case: BudgetCase) -> list[str]:
        return [measure.grid(case).command()]

    def measure(self, case: BudgetCase) -> Files:
        return measure.grid(case).files()
