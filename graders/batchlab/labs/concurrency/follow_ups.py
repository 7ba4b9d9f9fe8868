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
                    f"All {limit + 8} run in one eager batch, which may be slower and gives "
                    "equally good results."
                ),
                Option(
                    f"The graph is replayed for the first {limit}, and only the rest run eagerly.",
                    "first-ones-get-the-graph",
                    "A step is one forward pass, which is replayed whole or not at all.",
                ),
                Option(
                    f"The scheduler keeps the batch at {limit}, and the rest wait for a free slot.",
                    "graph-for-running",
                    "The log has batches above that size.",
                ),
                Option(
                    "The batch runs eagerly, without the graph's fixed order, so streams may race.",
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
