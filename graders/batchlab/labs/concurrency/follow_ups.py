"""The follow-up questions, and their keys."""

from batchlab.kit import Choice, Figure, Level, Option, Question, Topic, Trap, Unit
from batchlab_reference.solutions.concurrency.model import ConcurrencyCase


def questions(case: ConcurrencyCase) -> list[Question]:
    return [_above_the_graph(case), _failure_bound(case)]


def _above_the_graph(case: ConcurrencyCase) -> Question:
    limit = case.graph_limit
    return Question(
        "above_the_graph",
        Topic.SCHEDULING,
        Level.SENIOR,
        f"{limit + 8} requests are ready to decode. What happens?",
        Choice(
            (
                Option(
                    "All run in one eager batch. The results are right, and the step is slower."
                ),
                Option(
                    f"The first {limit} run on the graph, and the other 8 run eagerly beside them.",
                    "first-ones-get-the-graph",
                    "A step is one forward pass, which is replayed whole or not at all.",
                ),
                Option(
                    f"{limit} run on the graph, and the other 8 wait in the queue until a slot is "
                    "free.",
                    "graph-for-running",
                    "The log has batches above that size.",
                ),
                Option(
                    "All run in one eager batch, so its results may be corrupted.",
                    "eager-is-unsafe",
                    "A graph only records the kernels that an eager step launches.",
                ),
            )
        ),
        "A batch with no graph of its size runs wholly eager. Each kernel is then launched from "
        "the CPU, which costs time and nothing else.",
    )


def _failure_bound(case: ConcurrencyCase) -> Question:
    runs = case.clean_runs
    traps = (
        Trap(1 / runs, "one-over-n", "At that rate, a third of such series would be wholly clean."),
        Trap(1 - 0.025 ** (1 / runs), "two-sided", "That is one end of a two-sided interval."),
    )
    return Question(
        "failure_bound",
        Topic.EVIDENCE,
        Level.STAFF,
        f"After those {runs} independent clean runs, what is the one-sided 95% upper bound on the "
        "share of runs that are corrupted?",
        Figure(case.highest_failure_rate, Unit.SHARE, traps, also=(3 / runs,)),
        f"Solve (1 - p)^{runs} = 0.05. The rule of three, 3 / {runs}, comes close.",
    )
