"""The read and follow-up questions, and their keys."""

from itertools import permutations, product

from batchlab.kit import Choice, Figure, Level, Miss, Option, Question, Topic, Trap, Unit, Word
from batchlab_reference.solutions.comparison import chance_of_no_overlap, change
from batchlab_reference.solutions.token_budget.model import BudgetCase, SlowStart

_BOTH = [
    f"{one}{joint}{other}"
    for names in product(("itl", "p99 itl"), ("ttft", "median ttft"))
    for one, other in permutations(names)
    for joint in (" and ", ", ")
]


def questions(case: BudgetCase) -> list[Question]:
    return [
        _change(case, "itl", "p99 ITL", "A larger chunk is a longer step, and every stream waits."),
        _change(case, "ttft", "median TTFT", "A prompt takes fewer steps."),
        _confirmed(case),
        _clock(case),
        _slow_first_token(case),
        _stream_share(case),
        _tuning(case),
        _false_confirmation(case),
    ]


def _change(case: BudgetCase, metric: str, name: str, mechanism: str) -> Question:
    row = case.rows[0]
    before, after = getattr(row.small, metric), getattr(row.large, metric)
    base = Trap(1 - before / after, "wrong-base", "A change is a share of the figure before it.")
    return Question(
        f"{metric}_change",
        Topic.READING,
        Level.BASE,
        f"At {row.rate:g} requests a second, by how much does the {name} change when the budget is "
        "raised?",
        Figure(change(before, after), Unit.TIME_CHANGE, (base,)),
        f"{after:,g} / {before:,g} - 1. {mechanism}",
    )


def _confirmed(case: BudgetCase) -> Question:
    row = case.rows[0]
    sets = {"neither": set(), "ttft": {"ttft"}, "itl": {"itl"}, "both": {"ttft", "itl"}}
    real = {metric for metric in sets["both"] if row.confirms(metric)}
    too_many = Miss(
        "Two medians prove nothing, however far apart, while the seeds' ranges overlap.",
        "medians-prove-it",
    )
    too_few = Miss(
        "Ranges of three seeds that do not overlap confirm a change.", "missed-difference"
    )
    return Question(
        "confirmed",
        Topic.EVIDENCE,
        Level.BASE,
        "Which of those two changes do the seeds confirm?",
        Word(
            next(word for word, metrics in sets.items() if metrics == real),
            {word: too_many if metrics - real else too_few for word, metrics in sets.items()},
            {"both": _BOTH, "itl": ["inter-token"], "ttft": ["first token"]},
        ),
        "A change counts only when the ranges over the seeds do not overlap. The size of the gap "
        "between the medians does not come into it.",
    )


def _clock(case: BudgetCase) -> Question:
    return Question(
        "clock_explains",
        Topic.EVIDENCE,
        Level.BASE,
        "Could the GPU's clock explain why any row of the table is slower than another?",
        Word(
            "yes" if case.clock_explains_a_row else "no",
            {
                "yes": Miss("Set the clock's spread against the times'.", "blames-the-clock"),
                "no": Miss("Look at the clock of every row.", "missed-the-clock"),
            },
        ),
        "A clock that moves by under 1% cannot move a time by tens of percent. One that falls by a "
        "fifth or more can, and then those runs must be made again.",
    )


def _slow_first_token(case: BudgetCase) -> Question:
    lowest, next_up = case.rows[:2]
    options = {
        SlowStart.OPEN: Option(
            "As an open result: every seed shows it, and nothing in the table gives a cause.",
            "open-too-soon",
            "Before you call it open, look at the seeds and at the clock.",
        ),
        SlowStart.NOISE: Option(
            "As not confirmed: the seeds' ranges overlap, so a slow seed or two may be all it is.",
            "dismissed-as-noise",
            "Compare the fastest seed at the one rate with the slowest at the other.",
        ),
        SlowStart.CLOCK: Option(
            "As an unsound comparison: the clock was lower in those runs, so repeat them.",
            "blames-the-clock",
            "Compare the clock of the two rows.",
        ),
    }
    rule = Option(
        "As a warm-up cost: a GPU that idles between requests is slow to start again.",
        "rule-from-one-result",
        "Nothing in the table shows a cause, and a rule needs one.",
    )
    return Question(
        "slow_first_token",
        Topic.EVIDENCE,
        Level.SENIOR,
        f"With the smaller budget, the first token is slower at {lowest.rate:g} requests a second "
        f"than at {next_up.rate:g}. How do you report that?",
        Choice((*options.values(), rule), list(options).index(case.slow_start)),
        "Look at the clock, and then at the seeds. Only if neither accounts for it is it an open "
        "result, and no rule is built on one of those.",
    )


def _stream_share(case: BudgetCase) -> Question:
    row, streams = case.rows[-1], case.running_streams
    share, reply = streams / case.budgets[0], sum(case.output_tokens) / 2
    traps = (
        Trap(
            share * case.output_tokens[1] / reply,
            "longest-for-mean",
            "Little's law takes the mean reply, not the longest.",
        ),
        Trap(streams / case.budgets[1], "wrong-budget", "That is a share of the larger budget."),
    )
    return Question(
        "stream_share",
        Topic.SCHEDULING,
        Level.SENIOR,
        f"At {row.rate:g} requests a second with the smaller budget, what share of a step's budget "
        "do the running streams take? Each takes one token a step. Find how many there are from "
        "the rate, the mean length of a reply and the TPOT.",
        Figure(share, Unit.SHARE, traps, also=(share * (reply - 1) / reply,)),
        f"A reply of {reply:g} tokens decodes for {reply * row.small.tpot / 1000:.1f} s, so by "
        f"Little's law {streams:.0f} streams run at once, against {case.budgets[0]:,} tokens.",
    )


def _tuning(case: BudgetCase) -> Question:
    stalls = case.seed % 2 == 1
    complaint = (
        "replies freeze for a moment whenever someone sends a long prompt. TTFT has slack"
        if stalls
        else "the first token is slow for long prompts. ITL has slack"
    )
    wrong_way, other_load = "tuned-the-wrong-way", "tuned-at-another-load"
    no_carry = (
        "The budget's effect depends on the load, so a result at another load does not carry."
    )
    options = (
        Option(
            "Lower it, and compare seeds at the request rate of an ordinary day.",
            wrong_way,
            "A smaller budget cuts a prompt into more steps.",
        ),
        Option(
            "Raise it, and compare seeds at the load that the server usually gets.",
            wrong_way,
            "A larger budget makes the longest step longer.",
        ),
        Option(
            "Lower it, and compare seeds at saturation, where a difference shows best.",
            other_load,
            no_carry,
        ),
        Option(
            "Raise it, and compare seeds one request at a time, with no queue.",
            other_load,
            no_carry,
        ),
    )
    return Question(
        "tuning",
        Topic.SCHEDULING,
        Level.SENIOR,
        f"On another server, users complain that {complaint}. What do you do with the budget?",
        Choice(options, 0 if stalls else 1),
        "Down if long prompts stall the streams, and up if TTFT is the complaint and ITL has "
        "slack. Either way, measure at the rate that the server really gets.",
    )


def _false_confirmation(case: BudgetCase) -> Question:
    seeds = (5, 3, 4)[case.seed % 3]
    chance = chance_of_no_overlap(seeds)
    traps = (
        Trap(chance / 2, "one-direction", "Either budget may come out on top."),
        Trap(0.5**seeds, "coin-flips", "The runs are not paired. Count the orders of all of them."),
    )
    return Question(
        "false_confirmation",
        Topic.EVIDENCE,
        Level.STAFF,
        f"Suppose that the budget makes no difference at all. With {seeds} independent runs of "
        "each, how often do the two ranges fail to overlap, by chance alone?",
        Figure(chance, Unit.SHARE, traps),
        f"Each of the C({2 * seeds}, {seeds}) ways to interleave the runs is as likely, and two "
        "keep the sides apart. With three seeds that is one time in ten, so among nine "
        "comparisons, expect one to be confirmed by chance.",
    )
